//! Takes the code out of a library, so that whatever then goes wrong is the loader's fault.
//! The fuzz target shares this file.

const PT_LOAD: usize = 1;
const PT_DYNAMIC: usize = 2;
const DT_SYMTAB: usize = 6;
const DT_FLAGS_1: usize = 0x6fff_fffb;
/// `DT_INIT`, `DT_FINI` and their arrays, whose entries may lead into other libraries.
const CALLS: [usize; 4] = [12, 13, 25, 26];
const DT_UNASSIGNED: u8 = 31;

/// A copy of a file that has passed a dry run, with no executable segment, no constructor or
/// destructor, and nothing that would keep it loaded after its close.
pub fn without_code(file: &[u8]) -> Vec<u8> {
    let number = |at: usize, size: usize| {
        let bytes = file.iter().skip(at).take(size).rev();
        bytes.fold(0, |sum, &byte| sum << 8 | usize::from(byte))
    };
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
