//! From a command to the file that runs it, as `execvp` and the kernel choose that.
#![forbid(unsafe_code)]

use crate::elf::{Layout, Role, Vaddr};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::event::Rule;
use crate::os::{self, Errno, Offset, file, pages};
use crate::search::{Contents, Input};
use alloc::{ffi::CString, format, vec::Vec};
use object::LittleEndian as LE;
use object::elf::{ET_EXEC, FileHeader64, PT_INTERP};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::{ffi::OsStrExt, fs::MetadataExt};

/// What the kernel reads of a script, and how many scripts may lead to one another.
const FIRST_LINE: usize = 256;
const SCRIPTS: usize = 5;

pub struct Executable {
    /// The ELF file, with no symbolic links, as `/proc/self/exe` would give it.
    pub path: CString,
    /// What `execve` would have been given.
    pub found_as: CString,
    pub words: Vec<Vec<u8>>,
    pub entry: Vaddr,
    /// Where it must go, unless it is position-independent.
    pub fixed_address: Option<usize>,
}

pub fn executable(name: &[u8], words: &[Vec<u8>]) -> Result<Executable> {
    words.iter().try_for_each(|word| c_string(word).map(drop))?;
    let found_as = c_string(&on_path(name)?)?;
    let (mut path, mut words) = (found_as.to_bytes().to_vec(), words.to_vec());
    for _ in 0..=SCRIPTS {
        let blame = |error: Error| error.in_object(&path);
        let (contents, head) = open(&path).map_err(blame)?;
        let Some(line) = head.strip_prefix(b"#!") else {
            let (entry, fixed_address) = examine(contents, &head, &path).map_err(blame)?;
            let real = fs::canonicalize(OsStr::from_bytes(&path));
            let real = real.map_err(|error| blame(failed("realpath", &error)))?;
            return Ok(Executable {
                path: c_string(real.as_os_str().as_bytes())?,
                found_as,
                words,
                entry,
                fixed_address,
            });
        };
        let interpreter = interpreter(line).map_err(blame)?;
        let script = core::mem::replace(&mut path, interpreter[0].clone());
        words.splice(..1, interpreter.into_iter().chain([script]));
    }
    Err(Error::limit("the depth of #! interpreters", SCRIPTS))
}

fn c_string(text: &[u8]) -> Result<CString> {
    let cause = "a program's name or argument cannot hold a NUL";
    CString::new(text).map_err(|_| Error::new(ErrorKind::InvalidInput, cause))
}

fn failed(call: &str, error: &std::io::Error) -> Error {
    match Errno(error.raw_os_error().unwrap_or(Errno::INVAL.0)) {
        errno @ (Errno::NOENT | Errno::NOTDIR) => {
            Error::new(ErrorKind::NotFound, errno.describe()).with_errno(errno.0)
        }
        errno => os::failed(call, errno),
    }
}

/// The first file that may be run, or else the first that exists, so that the error can say why not.
fn on_path(name: &[u8]) -> Result<Vec<u8>> {
    if name.contains(&b'/') {
        return Ok(name.to_vec());
    }
    let list = std::env::var_os("PATH").unwrap_or_else(|| "/bin:/usr/bin".into());
    let candidates = (list.as_bytes().split(|&byte| byte == b':')).map(|directory| {
        [
            directory,
            if directory.is_empty() { b"" } else { b"/" },
            name,
        ]
        .concat()
    });
    let mut files = candidates.filter(|path| status(path).is_ok_and(|it| it.is_file()));
    let runnable = files.clone().find(|path| os::program::may_execute(path));
    runnable.or_else(|| files.next()).ok_or_else(|| {
        let error = Error::new(ErrorKind::NotFound, "no such program on PATH");
        error.note(format!("tried {}", Text(list.as_bytes())))
    })
}

fn status(path: &[u8]) -> Result<Metadata> {
    fs::metadata(OsStr::from_bytes(path)).map_err(|error| failed("stat", &error))
}

/// The file and its first bytes, if the kernel would run it with the privilege that we have.
fn open(path: &[u8]) -> Result<(Contents<'static>, Vec<u8>)> {
    const SET_USER: u32 = 0o4000;
    /// Without execution by the group, the bit means something else.
    const SET_GROUP: u32 = 0o2010;
    let status = status(path)?;
    if !status.is_file() {
        return Err(Error::invalid("it is not a regular file"));
    }
    if !os::program::may_execute(path) {
        let error = Error::new(ErrorKind::Denied, "there is no permission to execute it");
        return Err(error.with_errno(Errno::ACCESS.0));
    }
    let file = file::open(path).map_err(|errno| os::failed("open", errno))?;
    let contents = Contents::File(file, Offset(0));
    let mut head = alloc::vec![0; FIRST_LINE.min(status.len() as usize)];
    contents.read_at(&mut head, Offset(0))?;
    let (user, group) = os::program::effective_ids();
    let changes_ids = status.mode() & SET_USER != 0 && status.uid() != user
        || status.mode() & SET_GROUP == SET_GROUP && status.gid() != group;
    if changes_ids && !head.starts_with(b"#!") {
        let cause = "it is set-user-ID or set-group-ID, and only the kernel can grant that";
        return Err(Error::new(ErrorKind::Denied, cause));
    }
    Ok((contents, head))
}

/// The interpreter's path, and the rest of the line as one argument if there is any.
fn interpreter(head: &[u8]) -> Result<Vec<Vec<u8>>> {
    let is_blank = |byte: &u8| matches!(byte, b' ' | b'\t');
    let trim = |text: &[u8]| {
        let start = text.iter().take_while(|byte| is_blank(byte)).count();
        let end = text.iter().rposition(|byte| !is_blank(byte));
        text[start..end.map_or(start, |last| last + 1)].to_vec()
    };
    let line = head.split(|&byte| matches!(byte, b'\n' | 0)).next();
    let line = trim(line.unwrap_or_default());
    let words = line.splitn(2, is_blank).map(trim);
    match line.is_empty() {
        true => Err(Error::invalid("its #! line names no interpreter")),
        false => Ok(words.collect()),
    }
}

/// The entry point, and the address that the program is linked for if it has one.
fn examine(contents: Contents<'_>, head: &[u8], path: &[u8]) -> Result<(Vaddr, Option<usize>)> {
    let input = Input::in_role(Role::Program, contents, path, Rule::Path)?;
    let (header, _) = object::pod::from_bytes::<FileHeader64<LE>>(head)
        .map_err(|()| Error::invalid("the file is truncated inside the ELF header"))?;
    if !input
        .headers
        .iter()
        .any(|it| it.p_type.get(LE) == PT_INTERP)
    {
        return Err(Error::invalid(
            "it has no PT_INTERP, so it is a static program or a library",
        ));
    }
    let layout = Layout::read(&input.headers);
    layout.check(input.size, pages::size())?;
    let lowest = layout.extent().pages(pages::size()).start;
    let is_fixed = header.e_type.get(LE) == ET_EXEC;
    let entry = Vaddr(header.e_entry.get(LE) as usize);
    Ok((entry, is_fixed.then_some(lowest.0)))
}
