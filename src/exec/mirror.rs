//! libc's variables in a static host. Its code has their addresses built in, and so has the program
//! those of its copies. So both stay, and are brought into step around the calls that use them.

use super::copies::{self, Copy};
use crate::elf::{Purpose, Query};
use crate::host;
use crate::image::Trust;
use crate::link::Object;
use crate::sync::SetOnce;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};

/// The variables that change, or that a program defines for libc to read, by their sizes.
const VARIABLES: [(usize, &str); 3] = [
    (
        4,
        "optind opterr optopt daylight signgam __signgam getdate_err error_message_count \
         error_one_per_line argp_err_exit_status obstack_exit_failure _nl_msg_cat_cntr",
    ),
    (
        8,
        "stdin stdout stderr environ optarg timezone program_invocation_name \
         program_invocation_short_name error_print_progname re_syntax_options \
         argp_program_version argp_program_version_hook argp_program_bug_address \
         obstack_alloc_failed_handler",
    ),
    (16, "tzname"),
];

/// Whether the address of this variable of libc's matters, so that no copy can stand for it.
pub fn is_beyond_reach(name: &[u8]) -> bool {
    name.starts_with(b"_IO_2_1_") || name == b"_res"
}

/// An aligned and writable `int` or pointer, which lasts as long as the process.
#[derive(Clone, Copy)]
enum Word {
    Narrow(&'static AtomicU32),
    Wide(&'static AtomicU64),
}

impl Word {
    fn in_object(object: &Object, address: usize, size: usize, _: Trust) -> Option<Self> {
        let place = object.image.vaddr(address & !7);
        // SAFETY: it is aligned, inside a writable word, and in an object that is never unloaded.
        (address.is_multiple_of(size) && object.image.stays_writable(place)).then(|| unsafe {
            match size {
                4 => Self::Narrow(AtomicU32::from_ptr(address as *mut u32)),
                _ => Self::Wide(AtomicU64::from_ptr(address as *mut u64)),
            }
        })
    }

    fn get(self) -> u64 {
        match self {
            Self::Narrow(word) => word.load(SeqCst).into(),
            Self::Wide(word) => word.load(SeqCst),
        }
    }

    fn set(self, value: u64) {
        match self {
            Self::Narrow(word) => word.store(value as u32, SeqCst),
            Self::Wide(word) => word.store(value, SeqCst),
        }
    }
}

struct Pair {
    programs: Word,
    libcs: Word,
    /// What both held when they were last in step.
    agreed: AtomicU64,
}

static PAIRS: SetOnce<Vec<Pair>> = SetOnce::new();

/// Call it once the copies have been made.
pub fn begin(program: &Object, host: &Object, copies: &[Copy], trust: Trust) {
    // The program's own variable of that name, or its copy under any name.
    let addresses = |name: &str, size: usize| {
        let query = Query {
            is_from_musl: program.is_for_musl,
            ..Query::new(name.as_bytes(), None, Purpose::Lookup)
        };
        let original = host::bridge::find_anywhere(&query)?;
        let copy = copies.iter().find(|copy| copy.original == original);
        let copy = copy.map(|it| (program.image.address(it.place.start), it.place.size));
        let (own, own_size) = copy.or_else(|| copies::variable_of(program, &query))?;
        (own_size == size).then_some((own, original))
    };
    let mut pairs = Vec::new();
    for (size, names) in VARIABLES {
        for (own, original) in names.split(' ').filter_map(|name| addresses(name, size)) {
            pairs.extend((0..size).step_by(8).filter_map(|offset| {
                let libcs = Word::in_object(host, original + offset, size.min(8), trust)?;
                Some(Pair {
                    programs: Word::in_object(program, own + offset, size.min(8), trust)?,
                    libcs,
                    agreed: libcs.get().into(),
                })
            }));
        }
    }
    PAIRS.set_with(|| Some(pairs));
    reconcile();
    // A new thread may read this before any call returns. False is always a safe answer.
    if let Some((flag, _)) = addresses("__libc_single_threaded", 1)
        && program.image.stays_writable(program.image.vaddr(flag & !7))
    {
        // SAFETY: the byte is writable, and none of the program has run.
        unsafe { (flag as *mut u8).write(0) };
    }
}

/// Passes each change on to the other side. It takes no lock, so a signal handler or the child of
/// a `vfork` may come here.
pub fn reconcile() {
    for pair in PAIRS.get().into_iter().flatten() {
        let agreed = pair.agreed.load(SeqCst);
        let (programs, libcs) = (pair.programs.get(), pair.libcs.get());
        let (stale, value) = match programs == agreed {
            true if libcs == agreed => continue,
            true => (pair.programs, libcs),
            false => (pair.libcs, programs),
        };
        stale.set(value);
        pair.agreed.store(value, SeqCst);
    }
}
