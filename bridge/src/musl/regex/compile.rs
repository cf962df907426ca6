//! From a pattern to a program.

#![forbid(unsafe_code)]

use alloc::vec;
use alloc::vec::Vec;

use super::program::{Alphabet, Program, Set, Step};
use super::syntax::{self, Error, Reader, Token};

type Result<T> = core::result::Result<T, Error>;
type Steps = Vec<Step>;

/// `RE_DUP_MAX`.
const MOST_REPEATS: usize = 0x7fff;
/// These two bound the memory and the stack that a pattern can take.
const MOST_STEPS: usize = 1 << 22;
const DEEPEST_GROUP: usize = 256;

pub(super) fn compile(pattern: &[u8], syntax: u64, alphabet: Alphabet) -> Result<Program> {
    let mut compiler = Compiler {
        reader: Reader {
            rest: pattern,
            syntax,
            alphabet: &alphabet,
        },
        sets: Vec::new(),
        groups: 0,
        closed: 0,
        referenced: Vec::new(),
    };
    let mut steps = compiler.alternatives(0)?;
    let mut forks = 0;
    for step in &mut steps {
        if let Step::Fork { number, .. } = step {
            (*number, forks) = (forks, forks + 1);
        }
    }
    let Compiler {
        sets,
        groups,
        referenced,
        ..
    } = compiler;
    let mut program = Program {
        steps,
        sets,
        alphabet,
        groups,
        forks: forks as usize,
        referenced,
        first_bytes: None,
        landmark: None,
    };
    program.first_bytes = program.find_first_bytes();
    program.landmark = program.find_landmark();
    Ok(program)
}

struct Compiler<'a> {
    reader: Reader<'a>,
    sets: Vec<Set>,
    groups: usize,
    /// A bit for each group that a back-reference may name at this point.
    closed: u16,
    referenced: Vec<u8>,
}

fn fork(preferred: isize, other: isize) -> Step {
    Step::Fork {
        jumps: [preferred as i32, other as i32],
        number: 0,
    }
}

impl Compiler<'_> {
    fn alternatives(&mut self, depth: usize) -> Result<Steps> {
        let (mut steps, mut exits) = (Vec::new(), Vec::new());
        let (closed_before, mut closed_by_any) = (self.closed, 0);
        loop {
            let branch = self.branch(depth)?;
            closed_by_any |= core::mem::replace(&mut self.closed, closed_before);
            if steps.len() + branch.len() > MOST_STEPS {
                return Err(Error::Memory);
            }
            if self.reader.peek() != Token::Bar {
                steps.extend(branch);
                break;
            }
            self.reader.token(false);
            steps.push(fork(1, branch.len() as isize + 2));
            steps.extend(branch);
            exits.push(steps.len());
            steps.push(Step::Jump(0));
        }
        for exit in exits {
            steps[exit] = Step::Jump((steps.len() - exit) as i32);
        }
        self.closed = closed_by_any;
        Ok(steps)
    }

    fn branch(&mut self, depth: usize) -> Result<Steps> {
        let (mut steps, mut is_first) = (Vec::new(), true);
        loop {
            match self.reader.peek() {
                Token::End | Token::Bar => return Ok(steps),
                Token::Close if depth > 0 => return Ok(steps),
                _ if steps.len() > MOST_STEPS => return Err(Error::Memory),
                _ => {}
            }
            let (token, character) = self.reader.token(core::mem::take(&mut is_first));
            match token {
                Token::Anchor(anchor) => steps.push(Step::Anchor(anchor)),
                Token::Repeat | Token::OpenInterval if self.skips_leading(token)? => {}
                _ => {
                    let atom = self.atom(token, character, depth)?;
                    steps.extend(self.repeats(atom)?);
                }
            }
        }
    }

    /// A repetition of nothing is an error, ignored or a literal, by syntax.
    fn skips_leading(&self, token: Token) -> Result<bool> {
        let is_invalid = if self.reader.has(syntax::STRICT_REPEATS) {
            token == Token::OpenInterval
        } else {
            self.reader.has(syntax::LEADING_REPEAT_INVALID)
        };
        if is_invalid {
            return Err(Error::Repeat);
        }
        Ok(self.reader.has(syntax::LEADING_REPEAT_IGNORED))
    }

    fn atom(&mut self, token: Token, character: u32, depth: usize) -> Result<Steps> {
        let has = |bit| self.reader.has(bit);
        let mut set = Set::default();
        match token {
            Token::TrailingBackslash => return Err(Error::TrailingBackslash),
            Token::Close if !has(syntax::STRAY_PARENTHESIS_IS_LITERAL) => {
                return Err(Error::CloseParenthesis);
            }
            Token::Open => return self.group(depth + 1),
            Token::BackReference => {
                let group = character as u8 - b'0';
                if self.closed & 1 << group == 0 {
                    return Err(Error::BackReference);
                }
                if !self.referenced.contains(&group) {
                    self.referenced.push(group);
                }
                return Ok(vec![Step::BackReference(group)]);
            }
            Token::Dot => {
                set.is_negated = true;
                (!has(syntax::DOT_MATCHES_NEWLINE)).then(|| set.add(b'\n'.into()));
                has(syntax::DOT_SKIPS_NUL).then(|| set.add(0));
            }
            Token::Shorthand => {
                let letter = character as u8;
                let is_word = letter.eq_ignore_ascii_case(&b'w');
                set.is_negated = letter.is_ascii_uppercase();
                set.add_class(
                    if is_word { b"alnum" } else { b"space" },
                    self.reader.alphabet,
                );
                is_word.then(|| set.add(b'_'.into()));
            }
            Token::List => set = self.list()?,
            _ => return Ok(vec![Step::Character(self.reader.alphabet.fold(character))]),
        }
        self.sets.push(set);
        Ok(vec![Step::Set(self.sets.len() as u32 - 1)])
    }

    fn group(&mut self, depth: usize) -> Result<Steps> {
        if depth > DEEPEST_GROUP {
            return Err(Error::Size);
        }
        self.groups += 1;
        let group = self.groups as u32;
        let inside = self.alternatives(depth)?;
        if self.reader.token(false).0 != Token::Close {
            return Err(Error::OpenParenthesis);
        }
        self.closed |= 1u16.checked_shl(group).unwrap_or(0);
        Ok([
            &[Step::Save(2 * group)],
            &inside[..],
            &[Step::Save(2 * group + 1)],
        ]
        .concat())
    }

    /// Applies each repetition that follows an atom.
    fn repeats(&mut self, mut steps: Steps) -> Result<Steps> {
        let mut is_repeated = false;
        loop {
            let before = self.reader;
            let (token, character) = self.reader.token(false);
            let is_refused = is_repeated && self.reader.has(syntax::STRICT_REPEATS);
            let bounds = match (token, character as u8) {
                (Token::Repeat, b'*') | (Token::OpenInterval, _) if is_refused => {
                    return Err(Error::Repeat);
                }
                (Token::Repeat, b'*') => (0, None),
                (Token::Repeat, b'+') => (1, None),
                (Token::Repeat, _) => (0, Some(1)),
                (Token::OpenInterval, _) => match self.interval()? {
                    Some(bounds) => bounds,
                    None => {
                        steps.extend(self.repeats(vec![Step::Character(character)])?);
                        return Ok(steps);
                    }
                },
                _ => {
                    self.reader = before;
                    return Ok(steps);
                }
            };
            (steps, is_repeated) = (repeat(&steps, bounds.0, bounds.1)?, true);
        }
    }

    /// The least and the most, after an opening brace. `None` if the brace is a literal after all.
    fn interval(&mut self) -> Result<Option<(usize, Option<usize>)>> {
        let (mut ahead, mut text) = (self.reader, Vec::new());
        let last = loop {
            match ahead.token(false) {
                (last @ (Token::End | Token::CloseInterval), _) => break last,
                (_, character) => text.push(u8::try_from(character).unwrap_or(0)),
            }
        };
        let bound = |digits: &[u8]| {
            let add = |sum: usize, digit: &u8| {
                (sum * 10 + usize::from(digit - b'0')).min(MOST_REPEATS + 1)
            };
            digits
                .iter()
                .all(u8::is_ascii_digit)
                .then(|| (!digits.is_empty()).then(|| digits.iter().fold(0, add)))
        };
        let bounds: Option<Vec<_>> = text.split(|&byte| byte == b',').map(bound).collect();
        let (least, most) = match bounds.as_deref().filter(|_| last != Token::End) {
            Some(&[Some(exact)]) => (exact, Some(exact)),
            Some(&[least, most]) => (least.unwrap_or(0), most),
            Some(_) => return Err(Error::Interval),
            None if self.reader.has(syntax::BAD_INTERVAL_IS_LITERAL) => return Ok(None),
            None if last == Token::End => return Err(Error::Brace),
            None => return Err(Error::Interval),
        };
        self.reader = ahead;
        match most.unwrap_or(least) {
            most if most < least => Err(Error::Interval),
            most if most > MOST_REPEATS => Err(Error::Size),
            _ => Ok(Some((least, most))),
        }
    }

    /// A bracket expression, after its `[`.
    fn list(&mut self) -> Result<Set> {
        let mut set = Set::default();
        set.is_negated = self.reader.skip(b"^");
        if set.is_negated && self.reader.has(syntax::LISTS_SKIP_NEWLINE) {
            set.add(b'\n'.into());
        }
        if self.reader.rest.is_empty() {
            return Err(Error::Pattern);
        }
        let mut is_first = true;
        while is_first || !self.reader.skip(b"]") {
            let is_dash = |rest: &[u8]| rest.starts_with(b"-") && !rest.starts_with(b"-]");
            if !core::mem::take(&mut is_first) && is_dash(self.reader.rest) {
                return Err(if self.reader.rest == b"-" {
                    Error::Bracket
                } else {
                    Error::Range
                });
            }
            let Some(low) = self.element(&mut set)? else {
                continue;
            };
            let mut high = low;
            if is_dash(self.reader.rest) {
                self.reader.skip(b"-");
                high = self.element(&mut set)?.ok_or(Error::Range)?;
            }
            if high < low && self.reader.has(syntax::NO_EMPTY_RANGES) {
                return Err(Error::Range);
            }
            set.ranges.push(low..=high);
        }
        Ok(set)
    }

    /// A character that may bound a range. Anything else is added to `set`.
    fn element(&mut self, set: &mut Set) -> Result<Option<u32>> {
        let reader = &mut self.reader;
        let kind = match *reader.rest {
            [b'[', kind @ (b'.' | b'='), ..] => kind,
            [b'[', b':', ..] if reader.has(syntax::CLASSES) => b':',
            _ => {
                if reader.has(syntax::ESCAPE_IN_LISTS) && reader.rest.len() > 1 {
                    reader.skip(b"\\");
                }
                let character = reader.character().ok_or(Error::Bracket)?;
                return Ok(Some(reader.alphabet.fold(character)));
            }
        };
        let len = reader.rest[2..]
            .windows(2)
            .position(|it| it == [kind, b']']);
        let name = &reader.rest[2..][..len.ok_or(Error::Bracket)?];
        reader.rest = &reader.rest[name.len() + 4..];
        if kind == b':' {
            return set
                .add_class(name, reader.alphabet)
                .then_some(None)
                .ok_or(Error::Class);
        }
        // In musl's locales each character collates alone.
        let only = reader.alphabet.decode(name).filter(|it| it.1 == name.len());
        let character = reader.alphabet.fold(only.ok_or(Error::Collation)?.0);
        if kind == b'=' {
            set.add(character);
        }
        Ok((kind == b'.').then_some(character))
    }
}

fn repeat(atom: &[Step], least: usize, most: Option<usize>) -> Result<Steps> {
    if (atom.len() + 2) * most.unwrap_or(least).max(1) > MOST_STEPS {
        return Err(Error::Memory);
    }
    let (mut steps, len) = (atom.repeat(least), atom.len() as isize);
    let optional = most.map_or(usize::from(least == 0), |most| most - least) as isize;
    let loops = isize::from(most.is_none());
    for left in (1..=optional).rev() {
        steps.push(fork(1, left * (len + 1) + loops));
        steps.extend(atom);
    }
    // The loop closes after its body, so that a group which matches nothing is still entered once.
    steps.extend(most.is_none().then_some(fork(-len, 1)));
    Ok(steps)
}
