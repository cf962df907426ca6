//! System V `ar` archives with a symbol index, which `object` reads but does not write.

use crate::file::Parsed;

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER_SIZE: usize = 60;

pub struct Member {
    pub contents: Vec<u8>,
    /// The names that it defines.
    pub symbols: Vec<Vec<u8>>,
}

pub fn write(members: &[Member]) -> Parsed<Vec<u8>> {
    let symbols = || members.iter().flat_map(|member| &member.symbols);
    let names = Vec::from_iter(symbols().flat_map(|name| name.iter().copied().chain([0])));
    let count = symbols().count();

    // The index comes first: a count, the offset of each symbol's member, then the names.
    let word = |value: usize| u32::try_from(value).map_err(|_| "the archive would exceed 4 GiB");
    let mut index = Vec::from(word(count)?.to_be_bytes());
    let mut offset = MAGIC.len() + room_for(4 + 4 * count + names.len());
    for member in members {
        index.extend(word(offset)?.to_be_bytes().repeat(member.symbols.len()));
        offset += room_for(member.contents.len());
    }
    index.extend(names);

    let mut archive = MAGIC.to_vec();
    append(&mut archive, "/", &index);
    for (number, member) in members.iter().enumerate() {
        append(&mut archive, &format!("stub{number}.o/"), &member.contents);
    }
    Ok(archive)
}

fn room_for(size: usize) -> usize {
    HEADER_SIZE + size.next_multiple_of(2)
}

/// The date and the owner are 0, so that the same library always gives the same archive.
fn append(archive: &mut Vec<u8>, name: &str, contents: &[u8]) {
    let size = contents.len();
    archive.extend(format!("{name:16}{0:<12}{0:<6}{0:<6}{1:<8}{size:<10}`\n", 0, 644).bytes());
    archive.extend(contents);
    archive.resize(archive.len().next_multiple_of(2), b'\n');
}
