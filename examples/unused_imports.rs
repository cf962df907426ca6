//! Lists the functions that CPython imports and never calls while it runs a program.
//!
//! ```sh
//! cargo run --example unused_imports -- libpython3.11.so.1.0 'print(2 ** 100)'
//! ```

use std::collections::BTreeSet;
use std::error::Error;
use std::ffi::{CString, c_char, c_int};
use std::sync::{Arc, Mutex};

use sograft::{Bindings, Options};

sograft::bindings! {
    struct Python {
        fn Py_Initialize();
        fn PyRun_SimpleString(program: *const c_char) -> c_int;
        fn Py_FinalizeEx() -> c_int;
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let [_, library, program] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: unused_imports LIBPYTHON PROGRAM".into());
    };

    // A function is bound by its first call. What the open binds may be used at any time.
    let bound = Arc::new(Mutex::new(BTreeSet::new()));
    let record = bound.clone();
    let options = Options::new()
        .lazy(true)
        .global(true)
        .on_import(move |import| {
            let entry = (import.library.to_vec(), import.symbol.to_vec());
            record.lock().unwrap().insert(entry);
            None
        });

    // SAFETY: whoever names the library vouches for it.
    let mapped = unsafe { options.map(library) }?;
    let python = mapped.modules().next().ok_or("nothing was mapped")?;
    let path = python.path().to_bytes().to_vec();
    let imports: BTreeSet<_> = python
        .imports()
        .map(|it| (path.clone(), it.to_vec()))
        .collect();

    // SAFETY: these are the declarations of <Python.h>, called in the order that it asks for.
    unsafe {
        let python = Python::bind(mapped.link()?.initialise()?)?;
        python.Py_Initialize();
        python.PyRun_SimpleString(CString::new(program.as_str())?.as_ptr());
        python.Py_FinalizeEx();
    }

    let unused: Vec<_> = imports
        .difference(&bound.lock().unwrap())
        .cloned()
        .collect();
    println!(
        "{} of {} imports were never called:",
        unused.len(),
        imports.len()
    );
    for (_, name) in unused {
        println!("{}", name.escape_ascii());
    }
    Ok(())
}
