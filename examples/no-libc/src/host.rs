//! Opens a plugin in one of three ways, runs it and closes it.

use crate::bump;
use alloc::{boxed::Box, collections::BTreeMap, format, vec, vec::Vec};
use core::alloc::Layout;
use core::error::Error;
use core::ffi::{CStr, c_char};
use core::ptr::{NonNull, null_mut};
use core::sync::atomic::AtomicUsize;
use rustix::fs::{self, Mode, OFlags};
use rustix::mm::{self, MapFlags, ProtFlags};
use sograft::{Access, Library, Memory, Options, Source};

type Result<T> = core::result::Result<T, Box<dyn Error>>;
type PluginMain = extern "C" fn() -> i32;

const USAGE: &str =
    "usage: no-libc path PLUGIN | bytes PLUGIN [DEPENDENCY...] | memory PLUGIN [DEPENDENCY...]";

/// Gives the exit status.
pub fn run(arguments: &[&CStr], call: fn(PluginMain) -> i32) -> i32 {
    load(arguments, call).unwrap_or_else(|error| {
        print(format!("{error}").as_bytes());
        1
    })
}

fn load(arguments: &[&CStr], call: fn(PluginMain) -> i32) -> Result<i32> {
    let [_, mode, plugin, dependencies @ ..] = arguments else {
        return Err(USAGE.into());
    };
    let options = Options::new().import("host_print", host_print as *const _);
    let from_bytes = || Ok::<_, Box<dyn Error>>(Source::bytes(*plugin, read(plugin)?));
    let (options, source) = match mode.to_bytes() {
        b"path" => (options, Source::from(*plugin)),
        b"bytes" => (serve(options, dependencies)?, from_bytes()?),
        b"memory" => {
            // The first call asks the kernel about the thread pointer and the page size.
            Library::this()?;
            let options = serve(options, dependencies)?.memory(Region::new()?);
            (options, from_bytes()?)
        }
        _ => return Err(USAGE.into()),
    };

    print(b"opening");
    // SAFETY: whoever runs this program vouches for the plugin.
    let library = unsafe { options.open(source)? };
    // SAFETY: that is the type that plugins give the function.
    let status = call(*unsafe { library.sym::<PluginMain>("plugin_main")? });
    library.close()?;
    print(b"closed");
    Ok(status)
}

/// Answers each `DT_NEEDED` that names one of these files with its bytes.
fn serve(options: Options, names: &[&CStr]) -> Result<Options> {
    let files = names
        .iter()
        .map(|name| Ok((name.to_bytes().to_vec(), read(name)?)))
        .collect::<Result<BTreeMap<_, _>>>()?;
    Ok(options.resolver(move |name| Some(Source::bytes(name, files.get(name)?.clone()))))
}

/// Memory that allows everything, as a machine without an MMU has.
struct Region {
    start: usize,
    used: AtomicUsize,
}

impl Region {
    fn new() -> Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE | ProtFlags::EXEC;
        // SAFETY: the kernel chooses a free range.
        let start =
            unsafe { mm::mmap_anonymous(null_mut(), bump::SIZE, access, MapFlags::PRIVATE) };
        Ok(Self {
            start: start.map_err(|errno| format!("mmap: {errno}"))? as usize,
            used: AtomicUsize::new(0),
        })
    }
}

// SAFETY: blocks are never reused, so they are zeroed, and they allow every access.
unsafe impl Memory for Region {
    fn allocate(&self, layout: Layout) -> Option<NonNull<u8>> {
        bump::take(self.start, &self.used, layout)
    }

    unsafe fn protect(&self, _: NonNull<u8>, _: usize, _: Access) -> bool {
        true
    }

    unsafe fn release(&self, _: NonNull<u8>, _: Layout) {}
}

/// What plugins import from us.
unsafe extern "C" fn host_print(line: *const c_char) {
    // SAFETY: plugins pass a C string.
    print(unsafe { CStr::from_ptr(line) }.to_bytes());
}

pub fn print(line: &[u8]) {
    // SAFETY: the program never closes its standard output.
    let _ = rustix::io::write(unsafe { rustix::stdio::stdout() }, &[line, b"\n"].concat());
}

fn read(path: &CStr) -> Result<Vec<u8>> {
    let read = || {
        let file = fs::open(path, OFlags::RDONLY, Mode::empty())?;
        let mut bytes = vec![0; fs::fstat(&file)?.st_size as usize];
        let length = rustix::io::read(&file, &mut bytes[..])?;
        bytes.truncate(length);
        rustix::io::Result::Ok(bytes)
    };
    Ok(read().map_err(|errno| format!("cannot read {path:?}: {errno}"))?)
}
