//! Login records in glibc's format. musl's functions of these names do nothing.

use alloc::ffi::CString;
use core::ffi::{CStr, c_char, c_int};
use core::mem::transmute;
use core::ptr::null_mut;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Mutex;
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::fs::{FlockOperation, Mode, OFlags};
use rustix::io::Errno;

use super::lock;
use super::processor::LoginWord;
use crate::c_text::bytes;
use crate::errno::fail;

exports! {
    utmpname setutent endutent getutent getutid getutline pututline updwtmp utmpxname setutxent
    endutxent getutxent getutxid getutxline pututxline updwtmpx getutent_r getutid_r getutline_r
    logwtmp getutmp getutmpx login logout
}

use {
    getutent as getutxent, getutid as getutxid, getutline as getutxline, pututline as pututxline,
};
use {setutent as endutent, setutent as endutxent, setutent as setutxent};
use {updwtmp as updwtmpx, utmpname as utmpxname};

/// `struct utmp`, and `struct utmpx`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Record {
    kind: i16,
    _padding: i16,
    pid: i32,
    line: [u8; 32],
    id: [u8; 4],
    user: [u8; 32],
    host: [u8; 256],
    _exit: i32,
    _session: LoginWord,
    time: [LoginWord; 2],
    /// With what would be padding.
    _address_and_spare: [i32; 8 + size_of::<LoginWord>() / 4],
}

const SIZE: usize = size_of::<Record>();
const SESSIONS: &CStr = c"/var/run/utmp";
const HISTORY: &CStr = c"/var/log/wtmp";

// Kinds of record. Those up to `OLD_TIME` are about the system, the rest about a process.
const RUN_LEVEL: i16 = 1;
const OLD_TIME: i16 = 4;
const INIT: i16 = 5;
const LOGIN: i16 = 6;
const USER: i16 = 7;
const DEAD: i16 = 8;

fn text(field: &[u8]) -> &[u8] {
    field.split(|&byte| byte == 0).next().unwrap_or_default()
}

impl Record {
    const fn from_bytes(bytes: [u8; SIZE]) -> Record {
        // SAFETY: a record is integers with no gaps between them.
        unsafe { transmute::<[u8; SIZE], Record>(bytes) }
    }

    fn to_bytes(self) -> [u8; SIZE] {
        // SAFETY: as above.
        unsafe { transmute::<Record, [u8; SIZE]>(self) }
    }

    fn has_id_of(&self, wanted: &Record) -> bool {
        match (self.kind, wanted.kind) {
            (own, RUN_LEVEL..=OLD_TIME) => own == wanted.kind,
            (INIT..=DEAD, INIT..=DEAD) if self.id[0] != 0 && wanted.id[0] != 0 => {
                text(&self.id) == text(&wanted.id)
            }
            (INIT..=DEAD, INIT..=DEAD) => text(&self.line) == text(&wanted.line),
            _ => false,
        }
    }
}

struct Reader {
    path: Option<CString>,
    /// Of the next record.
    offset: u64,
}

static READER: Mutex<Reader> = Mutex::new(Reader {
    path: None,
    offset: 0,
});
/// The answer of the functions that are not reentrant.
// SAFETY: only its address is taken. It is written under `READER`'s lock, and callers of those
// functions must not race, as in glibc.
static mut SHARED: Record = Record::from_bytes([0; SIZE]);

/// Anyone who may read the file can lock it, so glibc gives up after this long.
const PATIENCE: Duration = Duration::from_secs(10);

/// Opens a file and takes the lock that its other users take. Closing it unlocks.
fn open(path: &CStr, flags: OFlags) -> Option<File> {
    let kind = if flags.is_empty() {
        FlockOperation::NonBlockingLockShared
    } else {
        FlockOperation::NonBlockingLockExclusive
    };
    let locked = rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty()).and_then(|file| {
        // Only a signal could end a blocking wait, and the alarm is the program's.
        let start = Instant::now();
        loop {
            match rustix::fs::fcntl_lock(&file, kind) {
                Err(Errno::AGAIN) if start.elapsed() < PATIENCE => sleep(Duration::from_millis(5)),
                result => return result.map(|()| file.into()),
            }
        }
    });
    locked.map_err(|error| fail(error.raw_os_error(), ())).ok()
}

impl Reader {
    fn open(&self, flags: OFlags) -> Option<File> {
        open(self.path.as_deref().unwrap_or(SESSIONS), flags)
    }

    fn find(&mut self, file: &File, wanted: impl Fn(&Record) -> bool) -> Option<Record> {
        let mut bytes = [0; SIZE];
        while file.read_exact_at(&mut bytes, self.offset).is_ok() {
            self.offset += SIZE as u64;
            if wanted(&Record::from_bytes(bytes)) {
                return Some(Record::from_bytes(bytes));
            }
        }
        None
    }
}

unsafe fn answer(
    to: *mut Record,
    result: &mut *mut Record,
    wanted: impl Fn(&Record) -> bool,
) -> c_int {
    let mut reader = lock(&READER);
    *result = null_mut();
    let Some(file) = reader.open(OFlags::RDONLY) else {
        return -1;
    };
    let Some(record) = reader.find(&file, wanted) else {
        return fail(libc::ESRCH, -1);
    };
    (*to, *result) = (record, to);
    0
}

unsafe extern "C" fn getutent_r(to: *mut Record, result: &mut *mut Record) -> c_int {
    answer(to, result, |_| true)
}

unsafe extern "C" fn getutid_r(
    wanted: *const Record,
    to: *mut Record,
    result: &mut *mut Record,
) -> c_int {
    answer(to, result, |record| record.has_id_of(&*wanted))
}

unsafe extern "C" fn getutline_r(
    wanted: *const Record,
    to: *mut Record,
    result: &mut *mut Record,
) -> c_int {
    answer(to, result, |record| {
        matches!(record.kind, LOGIN | USER) && text(&record.line) == text(&(*wanted).line)
    })
}

fn shared(ask: impl FnOnce(*mut Record, &mut *mut Record) -> c_int) -> *mut Record {
    let mut result = null_mut();
    ask(&raw mut SHARED, &mut result);
    result
}

unsafe extern "C" fn getutent() -> *mut Record {
    shared(|to, result| getutent_r(to, result))
}

unsafe extern "C" fn getutid(wanted: *const Record) -> *mut Record {
    shared(|to, result| getutid_r(wanted, to, result))
}

unsafe extern "C" fn getutline(wanted: *const Record) -> *mut Record {
    shared(|to, result| getutline_r(wanted, to, result))
}

extern "C" fn setutent() {
    lock(&READER).offset = 0;
}

unsafe extern "C" fn utmpname(path: *const c_char) -> c_int {
    *lock(&READER) = Reader {
        path: Some(CStr::from_ptr(path).into()),
        offset: 0,
    };
    0
}

/// Replaces the record with the same id, from the one last read onwards, or else appends.
extern "C" fn pututline(record: &Record) -> Option<&Record> {
    let mut reader = lock(&READER);
    let file = reader.open(OFlags::RDWR)?;
    reader.offset = reader.offset.saturating_sub(SIZE as u64);
    if reader.find(&file, |it| it.has_id_of(record)).is_none() {
        reader.offset += SIZE as u64;
    }
    file.write_all_at(&record.to_bytes(), reader.offset - SIZE as u64)
        .ok()
        .map(|()| record)
}

unsafe extern "C" fn updwtmp(path: *const c_char, record: &Record) {
    if let Some(mut file) = open(CStr::from_ptr(path), OFlags::WRONLY | OFlags::APPEND) {
        let _ = file.write_all(&record.to_bytes());
    }
}

/// An empty name records a logout.
unsafe extern "C" fn logwtmp(line: *const c_char, user: *const c_char, host: *const c_char) {
    let mut record = Record::from_bytes([0; SIZE]);
    record.kind = if bytes(user).is_empty() { DEAD } else { USER };
    record.pid = libc::getpid();
    for (field, text) in [
        (&mut record.line[..], line),
        (&mut record.user, user),
        (&mut record.host, host),
    ] {
        libc::strncpy(field.as_mut_ptr().cast(), text, field.len());
    }
    record.time = now();
    updwtmp(HISTORY.as_ptr(), &record);
}

fn now() -> [LoginWord; 2] {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    [now.as_secs() as LoginWord, now.subsec_micros() as LoginWord]
}

/// The two structures are the same.
unsafe extern "C" fn getutmp(from: *const Record, to: *mut Record) {
    to.copy_from(from, 1);
}

use getutmp as getutmpx;

/// Records a session of this process on its terminal.
unsafe extern "C" fn login(record: &Record) {
    let mut record = Record {
        kind: USER,
        pid: libc::getpid(),
        ..*record
    };
    let mut path = [0; 256];
    let has_terminal = (0..3).any(|fd| libc::ttyname_r(fd, path.as_mut_ptr(), path.len()) == 0);
    let line = bytes(path.as_ptr())
        .strip_prefix(b"/dev/")
        .unwrap_or(b"???");
    record.line = core::array::from_fn(|index| line.get(index).copied().unwrap_or(0));
    if has_terminal {
        utmpname(SESSIONS.as_ptr());
        pututline(&record);
        setutent();
    }
    updwtmp(HISTORY.as_ptr(), &record);
}

unsafe extern "C" fn logout(line: *const c_char) -> c_int {
    let (mut record, mut found) = (Record::from_bytes([0; SIZE]), null_mut());
    libc::strncpy(record.line.as_mut_ptr().cast(), line, record.line.len());
    utmpname(SESSIONS.as_ptr());
    let is_ended = getutline_r(&{ record }, &mut record, &mut found) == 0 && {
        (record.kind, record.user, record.host, record.time) = (DEAD, [0; 32], [0; 256], now());
        pututline(&record).is_some()
    };
    setutent();
    is_ended.into()
}
