//! `argp_parse`: hands each option and operand to the parser that it belongs to.

use alloc::vec::Vec;
use core::cell::Cell;
use core::ffi::{CStr, c_char, c_int, c_uint, c_void};
use core::ptr::{null, null_mut};

use super::report::{self, argp_state_help, complain};
use super::scan::{Item, Scanner, Spelling};
use super::{
    Argp, Child, Choice, DOC, HIDDEN, NO_ARGS, NO_EXIT, NO_HELP, PARSE_ARGV0, State, Text,
    argp_program_version, argp_program_version_hook,
};
use crate::musl::c;

/// What a parser answers to a key that is not its own.
const UNKNOWN: c_int = libc::E2BIG;

// The keys that are not options.
const KEY_ARG: c_int = 0;
const KEY_END: c_int = 0x100_0001;
const KEY_NO_ARGS: c_int = 0x100_0002;
const KEY_INIT: c_int = 0x100_0003;
const KEY_SUCCESS: c_int = 0x100_0004;
const KEY_ERROR: c_int = 0x100_0005;
const KEY_ARGS: c_int = 0x100_0006;
const KEY_FINI: c_int = 0x100_0007;

/// One parser of the tree, with what it keeps between calls.
pub(super) struct Member {
    pub(super) argp: *const Argp,
    pub(super) input: Cell<*mut c_void>,
    /// Its parent's index, and its own among that one's children.
    parent: Option<(usize, usize)>,
    child_inputs: Vec<Cell<*mut c_void>>,
    hook: Cell<*mut c_void>,
    operands_taken: Cell<c_uint>,
}

/// Adds `argp` and its descendants, parents first.
fn gather(argp: &Argp, parent: Option<(usize, usize)>, members: &mut Vec<Member>) {
    let own = (!argp.options.is_null() || argp.parser.is_some()).then_some(members.len());
    members.extend(own.map(|_| Member {
        argp,
        input: Cell::default(),
        parent,
        child_inputs: argp.children().map(|_| Cell::default()).collect(),
        hook: Cell::default(),
        operands_taken: Cell::new(0),
    }));
    for (index, (_, child)) in argp.children().enumerate() {
        gather(child, own.map(|own| (own, index)), members);
    }
}

impl Member {
    unsafe fn call(&self, key: c_int, argument: *mut c_char, state: *mut State) -> c_int {
        let Some(parser) = (*self.argp).parser else {
            return UNKNOWN;
        };
        (*state).input = self.input.get();
        (*state).hook = self.hook.get();
        (*state).operands_taken = self.operands_taken.get();
        (*state).child_inputs = self
            .child_inputs
            .first()
            .map_or(null_mut(), |_| self.child_inputs.as_ptr().cast_mut().cast());
        let status = parser(key, argument, state);
        self.hook.set((*state).hook);
        status
    }
}

/// Tells each of `members` in turn, until one reports an error.
unsafe fn announce<'a>(
    mut members: impl Iterator<Item = &'a Member>,
    key: c_int,
    state: *mut State,
) -> Result<(), c_int> {
    members.try_for_each(|member| match member.call(key, null_mut(), state) {
        0 | UNKNOWN => Ok(()),
        error => Err(error),
    })
}

pub(super) unsafe extern "C-unwind" fn argp_parse(
    argp: *const Argp,
    count: c_int,
    words: *mut *mut c_char,
    flags: c_uint,
    end: Option<&mut c_int>,
    input: *mut c_void,
) -> c_int {
    let (version, hook) = (argp_program_version, argp_program_version_hook);
    let has_version = version != Text::NONE || hook.is_some();
    let parts = [argp, &HELP].into_iter().filter(|part| !part.is_null());
    let children: Vec<Child> = parts
        .chain(has_version.then_some(core::ptr::from_ref::<Argp>(&VERSION)))
        .chain([null()])
        .map(|argp| Child {
            argp,
            _flags: 0,
            header: Text::NONE,
            group: 0,
        })
        .collect();
    let with_help = Argp {
        children: children.as_ptr(),
        ..Argp::EMPTY
    };
    let root = if flags & NO_HELP == 0 {
        &with_help
    } else {
        argp
    };
    let mut members = Vec::new();
    root.as_ref()
        .inspect(|root| gather(root, None, &mut members));
    let mut state = State {
        root,
        count,
        words,
        next: 0,
        flags,
        operands_taken: 0,
        quoted: 0,
        input: null_mut(),
        child_inputs: null_mut(),
        hook: null_mut(),
        name: Text::NONE,
        errors: c::stderr,
        output: c::stdout,
        members: &members,
    };
    let state = &raw mut state;
    if let Err(error) = begin(&members, input, state) {
        return error;
    }
    let outcome = read_words(&members, state).and_then(|()| end_words(&members, end, state));
    let outcome = match outcome {
        Ok(()) => announce(members.iter().rev(), KEY_SUCCESS, state),
        Err(error) => {
            if error == UNKNOWN {
                argp_state_help(state, (*state).errors, report::STD_ERR);
            }
            members
                .iter()
                .for_each(|it| _ = it.call(KEY_ERROR, null_mut(), state));
            Err(if error == UNKNOWN {
                libc::EINVAL
            } else {
                error
            })
        }
    };
    members
        .iter()
        .rev()
        .for_each(|it| _ = it.call(KEY_FINI, null_mut(), state));
    outcome.err().unwrap_or(0)
}

/// Passes the inputs down the tree, each parser choosing those of its children.
unsafe fn begin(members: &[Member], input: *mut c_void, state: *mut State) -> Result<(), c_int> {
    members.first().inspect(|first| first.input.set(input));
    for member in members {
        if let Some((parent, index)) = member.parent {
            member.input.set(members[parent].child_inputs[index].get());
        }
        if let (None, Some(first)) = ((*member.argp).parser, member.child_inputs.first()) {
            first.set(member.input.get());
        }
        announce([member].into_iter(), KEY_INIT, state)?;
    }
    let state = &mut *state;
    state.name = Text(c::program_invocation_short_name);
    const AS_OPERAND: c_uint = PARSE_ARGV0 | super::NO_ERRS;
    if state.flags & AS_OPERAND == AS_OPERAND {
        // The scanner never reads the word before the first.
        (state.words, state.count) = (state.words.wrapping_sub(1), state.count + 1);
    } else if !(*state.words).is_null() {
        state.name = last_component(*state.words);
    }
    Ok(())
}

unsafe fn last_component(path: *const c_char) -> Text {
    let slash = libc::strrchr(path, b'/'.into());
    Text(if slash.is_null() { path } else { slash.add(1) })
}

/// Goes through the command line, up to an operand that no parser takes.
unsafe fn read_words(members: &[Member], state: *mut State) -> Result<(), c_int> {
    let mut spellings = Vec::new();
    for (owner, member) in members.iter().enumerate() {
        for names in (*member.argp).options().filter(|names| !names[0].has(DOC)) {
            let main = &names[0];
            spellings.extend(names.iter().map(|choice| Spelling {
                choice,
                main,
                owner,
            }));
        }
    }
    let mut scanner = Scanner::new(&spellings, (*state).flags);
    let mut expects_options = true;
    loop {
        let words = core::slice::from_raw_parts_mut((*state).words, (*state).count.max(0) as usize);
        let mut next = (*state).next as usize;
        if (*state).next < (*state).quoted {
            (*state).quoted = 0;
        }
        let mut item = Item::End;
        if expects_options && (*state).quoted == 0 {
            item = scanner.scan(words, &mut next);
            expects_options = !matches!(item, Item::End);
            if !expects_options && next > 1 && CStr::from_ptr(words[next - 1]) == c"--" {
                (*state).quoted = next as c_int;
            }
        }
        (*state).next = next as c_int;
        let position = match item {
            Item::Option {
                spelling,
                argument,
                is_long,
            } => {
                give_option(&members[spelling.owner], spelling, argument, is_long, state)?;
                continue;
            }
            Item::Mistake(message) => {
                complain(state, c::stderr, Text(words[0]), &message);
                return Err(UNKNOWN);
            }
            Item::End if next >= words.len() || (*state).flags & NO_ARGS != 0 => return Ok(()),
            Item::End => (*state).next,
            Item::Operand => (*state).next - 1,
        };
        match give_operand(members, position, state) {
            Err(UNKNOWN) => return Ok(()),
            other => other?,
        }
        // A parser that steps back has put other words there.
        expects_options |= (*state).next <= position;
    }
}

unsafe fn give_option(
    member: &Member,
    spelling: &Spelling<'_>,
    argument: *mut c_char,
    is_long: bool,
    state: *mut State,
) -> Result<(), c_int> {
    match member.call(spelling.key(), argument, state) {
        0 => Ok(()),
        UNKNOWN => {
            let written = match spelling.choice.name.get().filter(|_| is_long) {
                Some(name) => [b"--", name].concat(),
                None => alloc::vec![b'-', spelling.key() as u8],
            };
            let what = b": (PROGRAM ERROR) Option should have been recognized!?";
            complain(
                state,
                (*state).errors,
                (*state).name,
                &[&written, &what[..]].concat(),
            );
            argp_state_help(state, (*state).errors, report::STD_ERR);
            Err(UNKNOWN)
        }
        error => Err(error),
    }
}

/// Offers each parser the operand at `position`, and then all that are left.
unsafe fn give_operand(
    members: &[Member],
    position: c_int,
    state: *mut State,
) -> Result<(), c_int> {
    (*state).next = position;
    for member in members {
        (*state).next += 1;
        let mut status = member.call(KEY_ARG, *(*state).words.add(position as usize), state);
        if status == UNKNOWN {
            (*state).next -= 1;
            status = member.call(KEY_ARGS, null_mut(), state);
            if status == 0 {
                (*state).next = (*state).count;
            }
        }
        if status == 0 {
            let taken = ((*state).next - position).max(0) as c_uint;
            member
                .operands_taken
                .set(member.operands_taken.get() + taken);
            return Ok(());
        } else if status != UNKNOWN {
            return Err(status);
        }
    }
    Err(UNKNOWN)
}

unsafe fn end_words(
    members: &[Member],
    end: Option<&mut c_int>,
    state: *mut State,
) -> Result<(), c_int> {
    let mut outcome = Ok(());
    if (*state).next == (*state).count {
        let without_operands = members.iter().filter(|it| it.operands_taken.get() == 0);
        outcome = announce(without_operands, KEY_NO_ARGS, state)
            .and_then(|()| announce(members.iter().rev(), KEY_END, state));
    } else if end.is_none() {
        complain(state, (*state).errors, (*state).name, b"Too many arguments");
        return Err(UNKNOWN);
    }
    if let Some(end) = end {
        *end = (*state).next;
    }
    outcome
}

// The options that every program gets.

const KEY_HELP: c_int = b'?' as c_int;
const KEY_VERSION: c_int = b'V' as c_int;
const KEY_NAME: c_int = -2;
const KEY_USAGE: c_int = -3;

const fn standard(name: &'static CStr, key: c_int, doc: &'static CStr) -> Choice {
    Choice {
        name: Text(name.as_ptr()),
        key,
        doc: Text(doc.as_ptr()),
        group: -1,
        ..Choice::END
    }
}

const HELP: Argp = Argp {
    options: [
        standard(c"help", KEY_HELP, c"Give this help list"),
        standard(c"usage", KEY_USAGE, c"Give a short usage message"),
        Choice {
            argument: Text(c"NAME".as_ptr()),
            flags: HIDDEN,
            ..standard(c"program-name", KEY_NAME, c"Set the program name")
        },
        Choice::END,
    ]
    .as_ptr(),
    parser: Some(standard_parser),
    ..Argp::EMPTY
};

const VERSION: Argp = Argp {
    options: [
        standard(c"version", KEY_VERSION, c"Print program version"),
        Choice::END,
    ]
    .as_ptr(),
    ..HELP
};

unsafe extern "C-unwind" fn standard_parser(
    key: c_int,
    argument: *mut c_char,
    state: *mut State,
) -> c_int {
    unsafe extern "C" {
        static mut program_invocation_name: *const c_char;
        static mut program_invocation_short_name: *const c_char;
    }
    match key {
        KEY_HELP => argp_state_help(state, (*state).output, report::STD_HELP),
        KEY_USAGE => argp_state_help(state, (*state).output, report::USAGE | report::EXIT_OK),
        KEY_NAME => {
            (*state).name = last_component(argument);
            // SAFETY: libc's variables, which a program may set while it has one thread.
            (program_invocation_name, program_invocation_short_name) = (argument, (*state).name.0);
        }
        KEY_VERSION => {
            match argp_program_version_hook {
                Some(hook) => hook((*state).output, state),
                None => {
                    _ = libc::fprintf((*state).output, c"%s\n".as_ptr(), argp_program_version.0)
                }
            }
            if (*state).flags & NO_EXIT == 0 {
                crate::musl::exit::exit(0)
            }
        }
        _ => return UNKNOWN,
    }
    0
}
