//! What `//TRANSLIT` writes for a character that the target lacks. That depends on the locale.

#![forbid(unsafe_code)]

use super::super::database::Uncancellable;
use super::step::WIDE;
use crate::lasting::Lasting;

/// The C locale's replacements, from `scripts/gen-translit`. Each line is a character and its text.
const IN_C: &str = include_str!("translit.txt");

/// The machine's C.UTF-8 knows more, such as letters without their accents.
fn read_utf8_locale() -> Option<CharacterClasses> {
    let _uncancellable = Uncancellable::new();
    let read = |name| std::fs::read(format!("/usr/lib/locale/{name}/LC_CTYPE")).ok();
    let file = ["C.utf8", "C.UTF-8"].into_iter().find_map(read)?;
    Some(CharacterClasses(file))
}

/// The candidates in order of preference, as `wchar_t`s.
pub(super) fn replacements(character: u32) -> Vec<Vec<u8>> {
    static UTF8_LOCALE: Lasting<Option<CharacterClasses>> = Lasting::new();
    let locale = super::is_utf8_locale().then(|| UTF8_LOCALE.latest_or(read_utf8_locale).as_ref());
    let mut found = match locale.flatten() {
        Some(locale) => locale.replacements(character).unwrap_or_default(),
        None => in_c_locale(character).map(widen).into_iter().collect(),
    };
    found.push(widen("?"));
    found
}

fn widen(text: &str) -> Vec<u8> {
    let characters = text.chars().map(u32::from);
    characters.flat_map(u32::to_ne_bytes).collect()
}

fn in_c_locale(character: u32) -> Option<&'static str> {
    static LINES: Lasting<Vec<&str>> = Lasting::new();
    let lines = LINES.latest_or(|| IN_C.lines().collect());
    let character = char::from_u32(character)?;
    let line = lines.binary_search_by_key(&Some(character), |line| line.chars().next());
    lines[line.ok()?].strip_prefix(character)
}

/// An `LC_CTYPE` file: a magic number, a count, and the offset of each item of `<langinfo.h>`.
struct CharacterClasses(Vec<u8>);

impl CharacterClasses {
    const MAGIC: u32 = 0x2009_0720;
    /// `_NL_CTYPE_TRANSLIT_TAB_SIZE`, which the four tables follow.
    const FIRST_ITEM: usize = 61;

    fn item(&self, index: usize) -> Option<&[[u8; WIDE]]> {
        let header = self.0.as_chunks().0;
        header
            .first()
            .filter(|&&it| it == Self::MAGIC.to_ne_bytes())?;
        let offset = u32::from_ne_bytes(*header.get(2 + index)?);
        Some(self.0.get(offset as usize..)?.as_chunks().0)
    }

    fn replacements(&self, character: u32) -> Option<Vec<Vec<u8>>> {
        let item = |index| self.item(Self::FIRST_ITEM + index);
        let number = |word: &[u8; WIDE]| u32::from_ne_bytes(*word) as usize;
        let (count, keys, texts) = (number(item(0)?.first()?), item(2)?, item(4)?);
        let (key_starts, text_starts) = (item(1)?.get(..count)?, item(3)?);
        let key = |start| keys.get(number(start)).map(number);
        let row = key_starts.binary_search_by_key(&Some(character as usize), key);
        let texts = texts.get(number(text_starts.get(row.ok()?)?)..)?;
        // The first text may be empty. After it, an empty one ends the list.
        let mut texts = texts.split(|&word| word == [0; WIDE]);
        let first = texts.next();
        let all = first
            .into_iter()
            .chain(texts.take_while(|text| !text.is_empty()));
        Some(all.map(|text| text.as_flattened().to_vec()).collect())
    }
}
