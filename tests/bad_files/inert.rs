//! Takes the code out of a library, so that whatever then goes wrong is the loader's fault.
//! The fuzz target shares this file.

const PT_LOAD: usize = 1;
const PT_DYNAMIC: usize = 2;
const DT_SYMTAB: usize = 6;
const DT_FLAGS_1: usize = 0x6fff_fffb;
/// `DT_INIT`, `DT_FINI` and their arrays, whose entries may lead into other libraries.
const CALLS: [usize; 4] = [12, 13, 25, 26];
const DT_UNASSIGNED: u8 = 31;

const ET_REL: usize = 1;
const SHT_PROGBITS: u8 = 1;
const SHT_SYMTAB: usize = 2;
/// `SHT_INIT_ARRAY` and `SHT_FINI_ARRAY`.
const SHT_CALLS: [usize; 2] = [14, 15];
/// An object file that imports one of these is given a destructor.
const BRING_A_DESTRUCTOR: [&str; 4] = ["__dso_handle", "atexit", "at_quick_exit", "pthread_atfork"];

fn number(file: &[u8], at: usize, size: usize) -> usize {
    let bytes = file.iter().skip(at).take(size).rev();
    bytes.fold(0, |sum, &byte| sum << 8 | usize::from(byte))
}

/// The same for an object file.
fn object_without_code(file: &[u8]) -> Vec<u8> {
    let number = |at, size| number(file, at, size);
    let header = |index: usize| number(40, 8) + 64 * index;
    let count = Some(number(60, 2)).filter(|&count| count != 0);
    let names = Some(number(62, 2)).filter(|&index| index != 0xffff);
    let mut copy = file.to_vec();
    // A name loses its meaning along with its first byte.
    let spoil = |copy: &mut [u8], at: usize, strings: usize, prefixes: &[&str]| {
        let name = &file[number(header(strings) + 24, 8) + number(at, 4)..];
        let is_listed = prefixes.iter().any(|it| name.starts_with(it.as_bytes()));
        let offset = number(at, 4) as u32 + u32::from(is_listed);
        copy[at..at + 4].copy_from_slice(&offset.to_le_bytes());
        is_listed
    };
    let mut symbols = None;
    for at in (0..count.unwrap_or(number(header(0) + 32, 8))).map(header) {
        let names = names.unwrap_or(number(header(0) + 40, 4));
        spoil(
            &mut copy,
            at,
            names,
            &[".init", ".fini", ".ctors", ".dtors"],
        );
        // SHF_EXECINSTR.
        copy[at + 8] &= !4;
        match number(at + 4, 4) {
            kind if SHT_CALLS.contains(&kind) => copy[at + 4] = SHT_PROGBITS,
            SHT_SYMTAB => symbols = symbols.or(Some(at)),
            _ => {}
        }
    }
    if let Some(table) = symbols {
        let start = number(table + 24, 8);
        for at in (start..start + number(table + 32, 8)).step_by(24) {
            // STB_GNU_UNIQUE becomes STB_WEAK, and STT_GNU_IFUNC becomes STT_FUNC.
            let halves = [file[at + 4] >> 4, file[at + 4] & 15];
            let [binding, kind] = halves.map(|half| if half == 10 { 2 } else { half });
            let is_spoilt = spoil(&mut copy, at, number(table + 40, 4), &BRING_A_DESTRUCTOR);
            copy[at + 4] = if is_spoilt { 2 << 4 } else { binding << 4 } | kind;
        }
    }
    copy
}

/// A copy of a file that has passed a dry run, with no executable segment, no constructor or
/// destructor, and nothing that would keep it loaded after its close.
pub fn without_code(file: &[u8]) -> Vec<u8> {
    let number = |at, size| number(file, at, size);
    if number(16, 2) == ET_REL {
        return object_without_code(file);
    }
    let headers = || (0..number(56, 2)).map(|index| number(32, 8) + 56 * index);
    let of_type =
        |kind| headers().filter(move |&at| number(at, 4) == kind && number(at + 40, 8) > 0);
    // The file's bytes from an address to the end of its segment.
    let rest = |address: usize| {
        let found = of_type(PT_LOAD).find_map(|at| {
            let (offset, size) = (number(at + 8, 8), number(at + 32, 8));
            let skip = address.wrapping_sub(number(at + 16, 8));
            (skip < size).then(|| offset + skip..offset + size)
        });
        found.unwrap_or_default()
    };

    let mut copy = file.to_vec();
    let dynamic = of_type(PT_DYNAMIC).next_back();
    let entries = dynamic.map_or(0..0, |at| rest(number(at + 16, 8)));
    for at in entries.step_by(16).take_while(|&at| number(at, 8) != 0) {
        match number(at, 8) {
            tag if CALLS.contains(&tag) => copy[at] = DT_UNASSIGNED,
            // DF_1_NODELETE.
            DT_FLAGS_1 if at + 8 < copy.len() => copy[at + 8] &= !8,
            DT_SYMTAB => {
                // STB_GNU_UNIQUE becomes STB_WEAK. The table's end is not stated, but what
                // follows it seldom has a name inside the file.
                for info in rest(number(at + 8, 8)).skip(4).step_by(24) {
                    if copy[info] >> 4 == 10 && number(info - 4, 4) < file.len() {
                        copy[info] &= 0x2f;
                    }
                }
            }
            _ => {}
        }
    }
    // PF_X.
    of_type(PT_LOAD).for_each(|at| copy[at + 4] &= !1);
    copy
}
