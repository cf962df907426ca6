//! Passes each line of input to a plugin, and switches to a new build as soon as there is one.
//!
//! ```sh
//! echo 'const char *reply(const char *line) { return "first"; }' > plugin.c
//! cc -shared -fPIC -o plugin.so plugin.c
//! cargo run --example hot_reload -- plugin.so     # then edit, rebuild and type another line
//! ```

use std::error::Error;
use std::ffi::{CStr, CString, c_char};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use sograft::{Library, Options, Source};

type Reply = unsafe extern "C" fn(*const c_char) -> *const c_char;

struct Plugin {
    /// Valid for as long as `library` is open.
    reply: Reply,
    library: Library,
    bytes: Vec<u8>,
}

impl Plugin {
    fn load(path: &Path, bytes: Vec<u8>) -> sograft::Result<Plugin> {
        // Each open of bytes loads a new copy, so the old build can serve until this one has
        // opened. `reloadable` lets that go although it has thread-local objects, unique symbols
        // or the NODELETE mark.
        let options = Options::new().reloadable(true);
        // SAFETY: whoever names the plugin vouches for its code and for the type of `reply`.
        let (reply, library) = unsafe {
            let library = options.open(Source::bytes(path, &bytes))?;
            (*library.sym::<Reply>("reply")?, library)
        };
        Ok(Plugin {
            reply,
            library,
            bytes,
        })
    }

    /// The old build stays in service unless the new one loads.
    fn refresh(&mut self, path: &Path) -> Result<(), Box<dyn Error>> {
        let bytes = fs::read(path)?;
        if bytes != self.bytes {
            let old = std::mem::replace(self, Plugin::load(path, bytes)?);
            for holder in old.library.unload()? {
                eprintln!("the old build is still held by {holder}");
            }
        }
        Ok(())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = PathBuf::from(env::args_os().nth(1).ok_or("usage: hot_reload PLUGIN")?);
    let mut plugin = Plugin::load(&path, fs::read(&path)?)?;
    for line in io::stdin().lines() {
        let line = CString::new(line?)?;
        if let Err(error) = plugin.refresh(&path) {
            eprintln!("keeping the old build: {error}");
        }
        // SAFETY: the library is open, and `reply` gives a C string.
        let reply = unsafe { CStr::from_ptr((plugin.reply)(line.as_ptr())) };
        println!("{}", reply.to_string_lossy());
    }
    Ok(())
}
