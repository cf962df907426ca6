//! Writes and reads a file through libhdfs, found and bound as TensorFlow does it.
//!
//! `scripts/hdfs-example` builds libhdfs, fetches Hadoop's jars and runs this. With a Hadoop of
//! your own, set `HADOOP_HDFS_HOME` and `CLASSPATH`, then `cargo run --example hdfs --
//! file:///tmp/note`.

use std::error::Error;
use std::ffi::{CString, c_char, c_int, c_short, c_void};
use std::ptr::null;

use sograft::{Bindings, Candidates, LoadOnce};

type Handle = *mut c_void;

sograft::bindings! {
    struct Hdfs {
        fn hdfsNewBuilder() -> Handle;
        fn hdfsBuilderSetNameNode(builder: Handle, name: *const c_char);
        fn hdfsBuilderConnect(builder: Handle) -> Handle;
        fn hdfsDisconnect(system: Handle) -> c_int;
        fn hdfsOpenFile(
            system: Handle, path: *const c_char, flags: c_int, buffer: c_int, copies: c_short,
            block: i32,
        ) -> Handle;
        fn hdfsWrite(system: Handle, file: Handle, data: *const u8, size: i32) -> i32;
        fn hdfsPread(system: Handle, file: Handle, offset: i64, data: *mut u8, size: i32) -> i32;
        fn hdfsCloseFile(system: Handle, file: Handle) -> c_int;
    }
    optional {
        fn hdfsHSync(system: Handle, file: Handle) -> c_int;
    }
}

static HDFS: LoadOnce<Hdfs> = LoadOnce::new(|| {
    let candidates = Candidates::new().env("HADOOP_HDFS_HOME", "lib/native/libhdfs.so");
    // SAFETY: the declarations follow <hdfs/hdfs.h>.
    unsafe { candidates.name("libhdfs.so").bind() }
});

fn require(worked: bool, step: &str) -> Result<(), String> {
    let failure = || format!("cannot {step}: {}", std::io::Error::last_os_error());
    worked.then_some(()).ok_or_else(failure)
}

fn main() -> Result<(), Box<dyn Error>> {
    const READ: c_int = 0;
    const WRITE: c_int = 1;
    let path = CString::new(std::env::args().nth(1).ok_or("usage: hdfs file:///PATH")?)?;
    let hdfs = HDFS.get()?;
    println!("using {:?}", hdfs.exports().path());

    let (text, mut buffer) = (b"written through libhdfs", [0; 64]);
    // SAFETY: each handle is checked before use, and each size is that of its buffer.
    let length = unsafe {
        let builder = hdfs.hdfsNewBuilder();
        require(!builder.is_null(), "make a builder")?;
        // No name node means the local file system.
        hdfs.hdfsBuilderSetNameNode(builder, null());
        let system = hdfs.hdfsBuilderConnect(builder);
        require(!system.is_null(), "connect")?;

        let file = hdfs.hdfsOpenFile(system, path.as_ptr(), WRITE, 0, 0, 0);
        require(!file.is_null(), "create the file")?;
        let size = text.len() as i32;
        require(
            hdfs.hdfsWrite(system, file, text.as_ptr(), size) == size,
            "write",
        )?;
        require(
            hdfs.hdfsHSync().is_none_or(|sync| sync(system, file) == 0),
            "sync",
        )?;
        require(hdfs.hdfsCloseFile(system, file) == 0, "close the file")?;

        let file = hdfs.hdfsOpenFile(system, path.as_ptr(), READ, 0, 0, 0);
        require(!file.is_null(), "open the file")?;
        let length = hdfs.hdfsPread(system, file, 0, buffer.as_mut_ptr(), buffer.len() as i32);
        require(length >= 0, "read")?;
        require(hdfs.hdfsCloseFile(system, file) == 0, "close the file")?;
        require(hdfs.hdfsDisconnect(system) == 0, "disconnect")?;
        length as usize
    };
    println!("read back: {}", String::from_utf8_lossy(&buffer[..length]));
    Ok(())
}
