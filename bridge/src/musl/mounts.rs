//! Tables of mounts, such as `/proc/mounts` and `/etc/fstab`.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int};
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut};

use libc::mntent;

use super::stdio::{Stream, narrow::fgets};
use crate::c_text::bytes;

exports! { getmntent getmntent_r __getmntent_r addmntent hasmntopt }

/// The bytes that a field cannot hold, and how they are written.
const ESCAPES: [(u8, &[u8]); 5] = [
    (b' ', b"\\040"),
    (b'\t', b"\\011"),
    (b'\n', b"\\012"),
    (b'\\', b"\\134"),
    (b'\\', b"\\\\"),
];

/// Takes the next field off a line that ends in a zero, and decodes and terminates it in place.
fn take_field(line: &mut &mut [u8]) -> *mut c_char {
    let start = line.iter().take_while(|byte| b" \t".contains(byte)).count();
    let rest = &mut core::mem::take(line)[start..];
    let end = rest
        .iter()
        .take_while(|byte| !b" \t\0".contains(byte))
        .count();
    let (mut read, mut len) = (0, 0);
    while read < end {
        let escape = ESCAPES
            .iter()
            .find(|(_, code)| rest[read..end].starts_with(code));
        let (byte, used) = escape.map_or((rest[read], 1), |(byte, code)| (*byte, code.len()));
        rest[len] = byte;
        (read, len) = (read + used, len + 1);
    }
    let field = rest.as_mut_ptr().cast();
    rest[len] = 0;
    let next = (end + 1).min(rest.len() - 1);
    *line = &mut rest[next..];
    field
}

/// Reads a line without its trailing spaces. What does not fit is dropped.
unsafe fn read_line<'a>(table: &Stream, buffer: *mut c_char, size: c_int) -> Option<&'a mut [u8]> {
    (!fgets(buffer, size, table).is_null()).then_some(())?;
    if !bytes(buffer).ends_with(b"\n") {
        while table.get().is_some_and(|byte| byte != b'\n') {}
    }
    let len = bytes(buffer).trim_ascii_end().len();
    *buffer.add(len) = 0;
    Some(core::slice::from_raw_parts_mut(buffer.cast(), len + 1))
}

unsafe extern "C-unwind" fn getmntent_r(
    table: &Stream,
    entry: *mut mntent,
    buffer: *mut c_char,
    size: c_int,
) -> *mut mntent {
    while let Some(mut line) = table.locked(|| read_line(table, buffer, size)) {
        if matches!(line.trim_ascii_start(), [0 | b'#', ..]) {
            continue;
        }
        let [mnt_fsname, mnt_dir, mnt_type, mnt_opts, frequency, pass] =
            [(); 6].map(|()| take_field(&mut line));
        let [mnt_freq, mnt_passno] = [frequency, pass].map(|text| libc::atoi(text));
        entry.write(mntent {
            mnt_fsname,
            mnt_dir,
            mnt_type,
            mnt_opts,
            mnt_freq,
            mnt_passno,
        });
        // The automounter asks for its own entries to be hidden.
        if bytes(mnt_type) != b"autofs" || hasmntopt(&*entry, c"ignore".as_ptr()).is_null() {
            return entry;
        }
    }
    null_mut()
}

use getmntent_r as __getmntent_r;

unsafe extern "C-unwind" fn getmntent(table: &Stream) -> *mut mntent {
    const SIZE: usize = 4096;
    // SAFETY: only their addresses are taken, and callers must not race, as in glibc.
    static mut ENTRY: MaybeUninit<mntent> = MaybeUninit::zeroed();
    static mut LINE: [c_char; SIZE] = [0; SIZE];
    getmntent_r(
        table,
        (&raw mut ENTRY).cast(),
        (&raw mut LINE).cast(),
        SIZE as c_int,
    )
}

unsafe extern "C" fn addmntent(table: *mut libc::FILE, entry: &mntent) -> c_int {
    let mut line = Vec::new();
    for field in [
        entry.mnt_fsname,
        entry.mnt_dir,
        entry.mnt_type,
        entry.mnt_opts,
    ] {
        for byte in bytes(field) {
            let escape = ESCAPES.iter().find(|(plain, _)| plain == byte);
            line.extend(escape.map_or(core::slice::from_ref(byte), |(_, code)| code));
        }
        line.push(b' ');
    }
    line.extend(alloc::format!("{} {}\n\0", entry.mnt_freq, entry.mnt_passno).bytes());
    let has_failed = libc::fseek(table, 0, libc::SEEK_END) != 0
        || libc::fputs(line.as_ptr().cast(), table) < 0
        || libc::fflush(table) != 0;
    has_failed.into()
}

unsafe extern "C" fn hasmntopt(entry: &mntent, name: *const c_char) -> *const u8 {
    let options = bytes(entry.mnt_opts);
    let is_there = |&at: &usize| {
        let rest = options[at..].strip_prefix(bytes(name));
        (at == 0 || options[at - 1] == b',') && matches!(rest, Some([] | [b',' | b'=', ..]))
    };
    (0..=options.len())
        .find(is_there)
        .map_or(null(), |at| options[at..].as_ptr())
}
