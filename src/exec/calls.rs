//! The functions of libc that need help once a program runs, and what is done around each.

use super::stubs::{self, Call, Next};
use super::{location, mirror, start};
use crate::host;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// In a static host, every one of these first brings the [mirrored](mirror) variables into step.
#[derive(Clone, Copy)]
enum Kind {
    ReadsVariables,
    WritesVariables,
    /// The same, with any number of arguments.
    WritesVariablesVariadic,
    PathFirst,
    PathSecond,
    ReadLink,
    ReadLinkAt,
    AuxiliaryValue,
}

const KINDS: [Kind; 8] = [
    Kind::ReadsVariables,
    Kind::WritesVariables,
    Kind::WritesVariablesVariadic,
    Kind::PathFirst,
    Kind::PathSecond,
    Kind::ReadLink,
    Kind::ReadLinkAt,
    Kind::AuxiliaryValue,
];

macro_rules! kinds {
    ($name:expr; $($kind:ident: $($function:ident)*;)*) => {
        match $name {
            $($(stringify!($function))|* => Some(Kind::$kind),)*
            _ => None,
        }
    };
}

fn tells_location(name: &str) -> Option<Kind> {
    kinds! { name;
        PathFirst: open open64 __open_2 __open64_2 fopen fopen64 stat stat64 realpath
            __realpath_chk canonicalize_file_name execl execle execlp execv execve execvp execvpe;
        PathSecond: openat openat64 __openat_2 __openat64_2 posix_spawn posix_spawnp;
        ReadLink: readlink __readlink_chk;
        ReadLinkAt: readlinkat __readlinkat_chk;
        AuxiliaryValue: getauxval __getauxval;
    }
}

fn uses_variables(name: &str) -> Option<Kind> {
    kinds! { name;
        ReadsVariables:
            // The standard streams, and the program's name.
            printf vprintf __printf_chk __vprintf_chk wprintf vwprintf __wprintf_chk __vwprintf_chk
            puts putchar putchar_unlocked putwchar putwchar_unlocked getchar getchar_unlocked
            getwchar getwchar_unlocked gets __gets_chk scanf vscanf wscanf vwscanf __isoc99_scanf
            __isoc99_vscanf __isoc99_wscanf __isoc99_vwscanf __isoc23_scanf __isoc23_vscanf
            __isoc23_wscanf __isoc23_vwscanf perror psignal psiginfo err errx verr verrx warn warnx
            vwarn vwarnx __assert_fail __assert_perror_fail openlog syslog vsyslog __syslog_chk
            __vsyslog_chk argp_error argp_failure argp_help argp_state_help argp_usage
            // The environment.
            getenv secure_getenv __secure_getenv fork system popen wordexp glob glob64 newlocale
            gettext dgettext dcgettext __dcgettext ngettext dngettext dcngettext catopen iconv_open
            get_current_dir_name tempnam getaddrinfo
            // Settings.
            re_compile_pattern _obstack_begin _obstack_begin_1 _obstack_newchunk;
        WritesVariables:
            setenv putenv unsetenv clearenv getopt __posix_getopt getopt_long getopt_long_only
            argp_parse tzset localtime localtime_r mktime timelocal ctime ctime_r strftime
            strftime_l __strftime_l wcsftime getdate setlocale textdomain bindtextdomain
            bind_textdomain_codeset re_set_syntax lgamma lgammaf gamma gammaf;
        WritesVariablesVariadic: error error_at_line;
    }
}

/// For each stub: the function's address, then its [`Kind`] in the low byte. Zero if it is free.
static TARGETS: [AtomicUsize; stubs::COUNT] = [const { AtomicUsize::new(0) }; stubs::COUNT];

/// What loaded code gets in place of the function at `address`. Lazy binding comes here, so it
/// takes no lock.
pub fn adapt(name: &[u8], address: Option<usize>) -> Option<usize> {
    let kind = match str::from_utf8(name).ok()? {
        "__libc_start_main" => return Some(start::start_main as *const () as usize),
        "dl_iterate_phdr" => return Some(location::iterate as *const () as usize),
        name => tells_location(name).or_else(|| uses_variables(name).filter(|_| host::HAS_BRIDGE)),
    };
    let target = address? << 8 | kind? as usize;
    let index = TARGETS.iter().position(|slot| {
        let claim = |held| (held == 0 || held == target).then_some(target);
        slot.fetch_update(SeqCst, SeqCst, claim).is_ok()
    });
    index.map(stubs::address)
}

/// What stub `index` is to do.
///
/// # Safety
/// The arguments must keep the contract of the function that the stub stands for.
pub unsafe extern "C" fn before(call: &mut Call, index: usize) -> Next {
    /// More than any real call of `error` has.
    const STACK_WORDS: usize = 64;
    mirror::reconcile();
    let target = TARGETS[index].load(SeqCst);
    (call.target, call.stack_words) = (target >> 8, 0);
    let [first, second, third, fourth, ..] = &mut call.arguments;
    let correct = |path: &mut usize| {
        // SAFETY: the caller's promise.
        *path = unsafe { location::real_path(*path) }.map_or(*path, |it| it.as_ptr() as usize);
        Next::Jump
    };
    // SAFETY: the caller's promise.
    let answer = unsafe {
        match KINDS[target & 0xff] {
            Kind::ReadsVariables => None,
            Kind::WritesVariables => return Next::Call,
            Kind::WritesVariablesVariadic => {
                call.stack_words = STACK_WORDS;
                return Next::Call;
            }
            Kind::PathFirst => return correct(first),
            Kind::PathSecond => return correct(second),
            Kind::ReadLink => location::read_link(*first, *second, *third),
            Kind::ReadLinkAt => location::read_link(*second, *third, *fourth),
            Kind::AuxiliaryValue => location::auxiliary_value(*first),
        }
    };
    answer.map_or(Next::Jump, |answer| {
        call.result = answer;
        Next::Return
    })
}

pub extern "C" fn after() {
    mirror::reconcile();
}
