//! What the kernel and libc's start-up do for a program: its arguments, its entry, and its `main`.

use super::find::Executable;
use super::{location, stubs};
use crate::elf::{Dynamic, Purpose, Query, Span, Vaddr};
use crate::error::{Error, Result};
use crate::host::{self, Arguments};
use crate::image::Trust;
use crate::limits;
use crate::link::Object;
use crate::os::{self, path};
use alloc::{sync::Arc, vec::Vec};
use core::ffi::{CStr, c_char, c_int, c_ulong};
use object::elf::{DT_NULL, DT_PREINIT_ARRAY, DT_PREINIT_ARRAYSZ};

type Strings = *const *const c_char;
type Main = unsafe extern "C-unwind" fn(c_int, Strings, Strings) -> c_int;

unsafe extern "C" {
    static mut environ: Strings;
    static mut program_invocation_name: *const c_char;
    static mut program_invocation_short_name: *const c_char;
    safe fn getauxval(kind: c_ulong) -> c_ulong;
    safe fn __errno_location() -> *mut c_int;
}

unsafe extern "C-unwind" {
    fn exit(status: c_int) -> !;
}

pub struct Start {
    program: Arc<Object>,
    pub entry: usize,
    preinit_array: Span,
    words: Vec<Vec<u8>>,
    /// What the kernel would put on the stack, and its length, once libc has been told.
    stack: core::cell::Cell<(*mut usize, usize)>,
}

impl Start {
    pub fn new(program: &Arc<Object>, executable: &Executable) -> Result<Self> {
        let entry = program.image.address(executable.entry);
        if !program.image.is_code(entry) {
            return Err(Error::invalid("e_entry is outside the executable segments"));
        }
        Ok(Self {
            program: program.clone(),
            entry,
            preinit_array: preinit_array(program)?,
            words: executable.words.clone(),
            stack: Default::default(),
        })
    }

    /// Gives libc the program's name and environment, and constructors its arguments. Call it
    /// before libc's variables are copied, and after [`location::set`].
    pub fn tell_libc(&self, found_as: &CStr, _: Trust) {
        let stack = initial_stack(&self.words).leak();
        let (count, name) = (self.words.len(), stack[1] as *const c_char);
        self.stack.set((stack.as_mut_ptr(), stack.len()));
        let values = self.stack.get().0.wrapping_add(1);
        host::PROGRAM_ARGUMENTS.set_with(|| Some((count as c_int, values as usize)));
        let last_slash = self.words[0].iter().rposition(|&byte| byte == b'/');
        // SAFETY: no other thread uses these meanwhile, and what they get is never freed.
        unsafe {
            environ = values.add(count + 1).cast();
            program_invocation_name = name;
            program_invocation_short_name = name.add(last_slash.map_or(0, |slash| slash + 1));
        }
        os::program::set_name(path::split(found_as.to_bytes()).1);
    }

    /// Calls the functions that come before every library's constructors.
    pub fn preinitialise(&self, _: Trust) {
        let image = &self.program.image;
        let array = image.read(self.preinit_array, "DT_PREINIT_ARRAY");
        let array = array.unwrap_or_default();
        for function in array
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(usize::from_le_bytes)
        {
            if function != 0 && function != usize::MAX {
                // SAFETY: the program has been vouched for, and these take what `main` does.
                unsafe { call(core::mem::transmute::<usize, Main>(function)) };
            }
        }
    }

    pub fn enter(&self, _: Trust) -> ! {
        let (words, count) = self.stack.get();
        assert!(count > 0, "libc has been told");
        // SAFETY: the program has been vouched for, relocated and initialised.
        unsafe { stubs::enter(self.entry, words, count) }
    }
}

/// Only a program may have one.
fn preinit_array(program: &Object) -> Result<Span> {
    let mut section = program.image.layout.dynamic.unwrap_or_default();
    section.size = section.size.min(Dynamic::MAX_SIZE);
    let section = program.image.read(section, "PT_DYNAMIC")?;
    let words = section
        .as_chunks()
        .0
        .iter()
        .copied()
        .map(usize::from_le_bytes);
    let entries = words.clone().step_by(2).zip(words.skip(1).step_by(2));
    let entries = entries.take_while(|&(tag, _)| tag != DT_NULL.0 as usize);
    let value = |wanted: object::elf::DynamicTag| {
        let entry = entries.clone().find(|&(tag, _)| tag == wanted.0 as usize);
        entry.map_or(0, |(_, value)| value)
    };
    let array = Span {
        start: Vaddr(value(DT_PREINIT_ARRAY)),
        size: value(DT_PREINIT_ARRAYSZ),
    };
    if array.size / 8 > limits::INITIALISERS {
        let what = "the length of DT_PREINIT_ARRAY";
        return Err(Error::limit(what, limits::INITIALISERS));
    }
    program.image.read(array, "DT_PREINIT_ARRAY").map(|_| array)
}

/// The count, the arguments, the environment and the auxiliary vector. The strings lie end to end,
/// as a program that writes a title over them expects.
fn initial_stack(words: &[Vec<u8>]) -> Vec<usize> {
    /// Past the last kind that Linux defines.
    const KINDS: usize = 64;
    /// The ids and `AT_SECURE`, for which zero is a value.
    const ALWAYS: [usize; 5] = [11, 12, 13, 14, 23];
    let environment = host::arguments().environment;
    let variables = (0..).map_while(|index| {
        // SAFETY: `environ` is null, or a list of C strings that ends with a null.
        unsafe {
            let entry = (!environment.is_null()).then(|| *environment.add(index))?;
            (!entry.is_null()).then(|| CStr::from_ptr(entry).to_bytes())
        }
    });
    let strings: Vec<&[u8]> = words.iter().map(Vec::as_slice).chain(variables).collect();
    let text = strings.iter().flat_map(|it| it.iter().copied().chain([0]));
    let mut next = text.collect::<Vec<u8>>().leak().as_mut_ptr() as usize;
    let mut stack = alloc::vec![words.len()];
    for string in strings {
        stack.push(next);
        next += string.len() + 1;
    }
    stack.insert(1 + words.len(), 0);
    stack.push(0);
    for kind in 1..KINDS {
        let inherited = || getauxval(kind as c_ulong) as usize;
        let value = location::auxiliary_value(kind).unwrap_or_else(inherited);
        if value != 0 || ALWAYS.contains(&kind) {
            stack.extend([kind, value]);
        }
    }
    stack.extend([0, 0]);
    stack
}

unsafe fn call(main: Main) -> c_int {
    super::mirror::reconcile();
    let Arguments {
        count,
        values,
        environment,
    } = host::arguments();
    // SAFETY: the caller vouches for the function, and `errno` is this thread's.
    unsafe {
        *__errno_location() = 0;
        main(count, values, environment)
    }
}

/// `__libc_start_main`, for a libc that has started already. The loader has run the constructors.
pub unsafe extern "C-unwind" fn start_main(main: Main) -> ! {
    // The bridge's tells the handlers of `on_exit` the status.
    let bridged = host::bridge::find_anywhere(&Query::new(b"exit", None, Purpose::Lookup));
    type Exit = unsafe extern "C-unwind" fn(c_int) -> !;
    // SAFETY: the program passes its `main`, and that is the type of `exit`.
    unsafe {
        let end = bridged.map_or(exit as Exit, |it| core::mem::transmute::<usize, Exit>(it));
        end(call(main))
    }
}
