//! `<fts.h>`, with glibc's `FTSENT`. It never changes directory, as if `FTS_NOCHDIR` were set,
//! which callers cannot tell as long as they use `fts_accpath`.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::mem::offset_of;
use core::ptr::null_mut;

use super::sort::{Compare, qsort_r};
use crate::c_text::strings;
use crate::errno::{errno, fail};

exports! { fts_open fts_read fts_children fts_set fts_close }

// Options.
const FOLLOW_ROOTS: c_int = 1;
const LOGICAL: c_int = 2;
const NO_STATUS: c_int = 8;
const SEE_DOTS: c_int = 0x20;
const ONE_DEVICE: c_int = 0x40;
const NAMES_ONLY: c_int = 0x100;

// What an entry is.
const DIRECTORY: u16 = 1;
const CYCLE: u16 = 2;
const OTHER: u16 = 3;
const UNREADABLE: u16 = 4;
const DOT: u16 = 5;
const DIRECTORY_AFTER: u16 = 6;
const FILE: u16 = 8;
const STATUS_FAILED: u16 = 10;
const STATUS_NOT_ASKED: u16 = 11;
const LINK: u16 = 12;
const DANGLING: u16 = 13;

// Instructions.
const AGAIN: u16 = 1;
const FOLLOW: u16 = 2;
const NONE: u16 = 3;
const SKIP: u16 = 4;

/// `FTSENT`. One allocation holds it, its name, its `stat` and its path.
#[repr(C)]
struct Entry {
    cycle: *mut Entry,
    parent: *mut Entry,
    next: *mut Entry,
    number: c_long,
    pointer: *mut c_void,
    access_path: *mut c_char,
    path: *mut c_char,
    error: c_int,
    _fd: c_int,
    path_len: u16,
    name_len: u16,
    inode: u64,
    device: u64,
    links: libc::nlink_t,
    level: i16,
    info: u16,
    _flags: u16,
    instruction: u16,
    status: *mut libc::stat,
    name: [c_char; 0],
}

/// `FTS`, whose fields are private.
///
/// # Safety
/// The methods follow pointers under this rule: `top`, `children`, and each entry from `current` up
/// with its later siblings, are live entries that the tree owns. Earlier siblings have been freed.
struct Tree {
    options: c_int,
    compare: Option<Compare>,
    /// The parent of the roots.
    top: *mut Entry,
    /// What `fts_read` last returned: `top` before the first call, null after the last.
    current: *mut Entry,
    /// The children of `current`, if they have been listed.
    children: *mut Entry,
}

unsafe fn new_entry(parent: *mut Entry, path: &[u8], name: &[u8]) -> Result<*mut Entry, c_int> {
    let path_len = u16::try_from(path.len()).map_err(|_| libc::ENAMETOOLONG)?;
    let status_at =
        (offset_of!(Entry, name) + name.len() + 1).next_multiple_of(align_of::<libc::stat>());
    let path_at = status_at + size_of::<libc::stat>();
    let entry = libc::calloc(1, path_at + path.len() + 1).cast::<Entry>();
    let it = entry.as_mut().ok_or(libc::ENOMEM)?;
    (it.parent, it.instruction) = (parent, NONE);
    it.level = parent.as_ref().map_or(-1, |parent| parent.level + 1);
    (it.path_len, it.name_len) = (path_len, name.len() as u16);
    // SAFETY: the allocation has room for the name, the status and the path at these offsets.
    it.status = entry.byte_add(status_at).cast();
    it.path = entry.byte_add(path_at).cast();
    it.access_path = it.path;
    it.path.copy_from(path.as_ptr().cast(), path.len());
    (&raw mut (*entry).name)
        .cast::<u8>()
        .copy_from(name.as_ptr(), name.len());
    Ok(entry)
}

/// A root is listed and sorted under its whole path, but visited under the last part.
unsafe fn shorten_name(root: *mut Entry) {
    let name = (&raw mut (*root).name).cast::<c_char>();
    let slash = libc::strrchr(name, b'/'.into());
    if !slash.is_null() && (*root).name_len > 1 {
        (*root).name_len = libc::strlen(slash.add(1)) as u16;
        name.copy_from(slash.add(1), usize::from((*root).name_len) + 1);
    }
}

unsafe fn free_list(mut entry: *mut Entry) {
    while !entry.is_null() {
        let next = (*entry).next;
        libc::free(core::mem::replace(&mut entry, next).cast());
    }
}

impl Tree {
    unsafe fn examine(&self, entry: &mut Entry, follow: bool) {
        let follow = follow || self.options & LOGICAL != 0;
        if (if follow { libc::stat } else { libc::lstat })(entry.path, entry.status) != 0 {
            let error = errno();
            (entry.info, entry.error) = match follow && libc::lstat(entry.path, entry.status) == 0 {
                true => (DANGLING, 0),
                false => (STATUS_FAILED, error),
            };
            return;
        }
        let status = *entry.status;
        (entry.device, entry.inode, entry.links) = (status.st_dev, status.st_ino, status.st_nlink);
        entry.info = match status.st_mode & libc::S_IFMT {
            libc::S_IFDIR => DIRECTORY,
            libc::S_IFLNK => LINK,
            libc::S_IFREG => FILE,
            _ => OTHER,
        };
        let mut above = entry.parent;
        while entry.info == DIRECTORY && above != self.top {
            if ((*above).device, (*above).inode) == (entry.device, entry.inode) {
                (entry.info, entry.cycle) = (CYCLE, above);
            }
            above = (*above).parent;
        }
    }

    /// Makes a sorted list of the entries for these paths and names.
    unsafe fn entries(
        &self,
        parent: *mut Entry,
        files: impl Iterator<Item = (Vec<u8>, usize)>,
    ) -> Result<*mut Entry, c_int> {
        let mut list: Vec<*mut Entry> = Vec::new();
        for (path, name_at) in files {
            let name = &path[name_at..];
            let entry = new_entry(parent, &path, name)
                .inspect_err(|_| list.iter().for_each(|it| libc::free(it.cast())))?;
            let root = parent == self.top;
            self.examine(&mut *entry, root && self.options & FOLLOW_ROOTS != 0);
            match (*entry).info {
                _ if root => {}
                _ if matches!(name, b"." | b"..") => (*entry).info = DOT,
                FILE | LINK | OTHER if self.options & (NO_STATUS | LOGICAL) == NO_STATUS => {
                    (*entry).info = STATUS_NOT_ASKED
                }
                _ => {}
            }
            list.push(entry);
        }
        if let Some(compare) = self.compare {
            qsort_r(
                list.as_mut_ptr().cast(),
                list.len(),
                size_of::<*mut Entry>(),
                compare,
                null_mut(),
            );
        }
        list.windows(2).for_each(|pair| (*pair[0]).next = pair[1]);
        Ok(list.first().copied().unwrap_or(null_mut()))
    }

    unsafe fn list_children(&mut self) -> Result<(), c_int> {
        free_list(core::mem::take(&mut self.children));
        let path = CStr::from_ptr((*self.current).path);
        let names =
            super::ftw::list(rustix::fs::CWD, path).map_err(|error| error.raw_os_error())?;
        let parent = path
            .to_bytes()
            .strip_suffix(b"/")
            .unwrap_or(path.to_bytes());
        let wanted = names
            .iter()
            .map(|name| name.to_bytes())
            .filter(|name| self.options & SEE_DOTS != 0 || !matches!(*name, b"." | b".."));
        self.children = self.entries(
            self.current,
            wanted.map(|name| ([parent, b"/", name].concat(), parent.len() + 1)),
        )?;
        Ok(())
    }

    /// Moves to the first of `entry` and its later siblings that is not skipped, or else up.
    unsafe fn arrive(&mut self, mut entry: *mut Entry, parent: *mut Entry) {
        while !entry.is_null() && (*entry).instruction == SKIP {
            let next = (*entry).next;
            libc::free(core::mem::replace(&mut entry, next).cast());
        }
        if !entry.is_null() && parent == self.top {
            shorten_name(entry);
        }
        self.current = match entry.as_mut() {
            Some(it) if it.instruction == FOLLOW => {
                it.instruction = NONE;
                self.examine(it, true);
                entry
            }
            Some(_) => entry,
            None if parent == self.top => null_mut(),
            None => {
                (*parent).info = DIRECTORY_AFTER;
                parent
            }
        };
    }

    unsafe fn crosses_device(&self, entry: *const Entry) -> bool {
        let mut root = entry;
        while (*root).parent != self.top {
            root = (*root).parent;
        }
        self.options & ONE_DEVICE != 0 && (*root).device != (*entry).device
    }

    unsafe fn advance(&mut self) {
        let entry = self.current;
        let instruction = core::mem::replace(&mut (*entry).instruction, NONE);
        match (*entry).info {
            _ if entry == self.top => {}
            _ if instruction == AGAIN => return self.examine(&mut *entry, false),
            LINK | DANGLING if instruction == FOLLOW => return self.examine(&mut *entry, true),
            DIRECTORY if instruction == SKIP || self.crosses_device(entry) => {
                free_list(core::mem::take(&mut self.children));
                return (*entry).info = DIRECTORY_AFTER;
            }
            DIRECTORY if !self.children.is_null() => {}
            DIRECTORY => {
                if let Err(error) = self.list_children() {
                    return ((*entry).info, (*entry).error) = (UNREADABLE, error);
                }
            }
            _ => {
                let (next, parent) = ((*entry).next, (*entry).parent);
                libc::free(entry.cast());
                return self.arrive(next, parent);
            }
        }
        let children = core::mem::take(&mut self.children);
        self.arrive(children, entry);
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // SAFETY: these are exactly the entries that the tree owns.
        unsafe {
            free_list(self.children);
            while !self.current.is_null() && self.current != self.top {
                let parent = (*self.current).parent;
                free_list(core::mem::replace(&mut self.current, parent));
            }
            libc::free(self.top.cast());
        }
    }
}

unsafe extern "C" fn fts_open(
    roots: *const *mut c_char,
    options: c_int,
    compare: Option<Compare>,
) -> *mut Tree {
    let roots = strings(roots);
    if options & !0xff != 0 {
        return fail(libc::EINVAL, null_mut());
    }
    if roots.clone().any(<[u8]>::is_empty) {
        return fail(libc::ENOENT, null_mut());
    }
    let open = || {
        let top = new_entry(null_mut(), b"", b"")?;
        let mut tree = Box::new(Tree {
            options,
            compare,
            top,
            current: top,
            children: null_mut(),
        });
        tree.children = tree.entries(top, roots.map(|root| (root.into(), 0)))?;
        Ok(Box::into_raw(tree))
    };
    open().unwrap_or_else(|error| fail(error, null_mut()))
}

unsafe extern "C" fn fts_read(tree: &mut Tree) -> *mut Entry {
    if !tree.current.is_null() {
        tree.advance();
    }
    // At the end, a clear `errno` tells the caller that nothing went wrong.
    if tree.current.is_null() {
        fail(0, null_mut())
    } else {
        tree.current
    }
}

unsafe extern "C" fn fts_children(tree: &mut Tree, options: c_int) -> *mut Entry {
    let listed = match tree.current.as_ref() {
        _ if options & !NAMES_ONLY != 0 => Err(libc::EINVAL),
        _ if tree.current == tree.top => Ok(()),
        Some(entry) if entry.info == DIRECTORY => tree.list_children(),
        _ => Err(0),
    };
    listed.map_or_else(|error| fail(error, null_mut()), |()| fail(0, tree.children))
}

extern "C" fn fts_set(_: *mut Tree, entry: &mut Entry, instruction: c_int) -> c_int {
    if !(0..=SKIP.into()).contains(&instruction) {
        return fail(libc::EINVAL, 1);
    }
    entry.instruction = instruction as u16;
    0
}

unsafe extern "C" fn fts_close(tree: *mut Tree) -> c_int {
    drop(Box::from_raw(tree));
    0
}
