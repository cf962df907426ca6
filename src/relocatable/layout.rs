//! Giving each section its address. Up to the zeros, that is its offset in the output too.

use super::model::{Class, Object, Place};
use crate::error::{Error, Result};
use crate::limits;
use alloc::vec::Vec;
use core::ops::Range;

/// Room for the file's header and the program headers.
const HEADERS: usize = 1024;

const CLASSES: [Class; 9] = [
    Class::Constants,
    Class::Code,
    Class::ThreadData,
    Class::ThreadZeros,
    Class::Constructors,
    Class::Destructors,
    Class::Sealed,
    Class::Data,
    Class::Zeros,
];

pub struct Layout {
    ranges: [Range<usize>; CLASSES.len()],
    pub page: usize,
    pub align: usize,
    pub tls_align: usize,
}

impl Layout {
    pub fn of(&self, class: Class) -> Range<usize> {
        self.ranges[class as usize].clone()
    }

    /// The offset of a thread-local place in its block.
    pub fn tls_offset(&self, object: &Object<'_>, place: Place) -> Option<usize> {
        match place {
            Place::TlsBlock => Some(0),
            Place::In(section, offset) if object.sections[section].class.is_thread_local() => {
                let start = object.sections[section].address - self.of(Class::ThreadData).start;
                Some(start.wrapping_add(offset))
            }
            _ => None,
        }
    }
}

pub fn place(object: &mut Object<'_>, page: usize) -> Result<Layout> {
    let strictest = |is_counted: fn(Class) -> bool| {
        let counted = object.sections.iter().filter(|it| is_counted(it.class));
        counted.map(|it| it.align).max().unwrap_or(1)
    };
    let mut layout = Layout {
        ranges: Default::default(),
        page,
        align: strictest(|_| true).max(page),
        tls_align: strictest(Class::is_thread_local),
    };
    let mut sections: Vec<_> = object.sections.iter_mut().collect();
    // The sort is stable, which keeps constructors of one priority in their order.
    sections.sort_by_cached_key(|it| (it.priority, it.is_a_set().then_some(it.name)));

    let (mut end, mut contents) = (HEADERS, 0);
    for class in CLASSES {
        let start = match class {
            Class::Code | Class::Data => end.next_multiple_of(page),
            Class::ThreadData => end.next_multiple_of(page.max(layout.tls_align)),
            // A thread's zeros take no room in the library itself.
            Class::Constructors => layout.of(Class::ThreadData).end.next_multiple_of(8),
            _ => end,
        };
        end = start;
        for section in sections.iter_mut().filter(|it| it.class == class) {
            section.address = end.next_multiple_of(section.align);
            end = section.address.saturating_add(section.size);
            if end > limits::IMAGE_SIZE {
                let what = "the span of its sections in bytes";
                return Err(Error::limit(what, limits::IMAGE_SIZE));
            }
            if !matches!(class, Class::Zeros | Class::ThreadZeros) {
                contents += section.size;
            }
        }
        layout.ranges[class as usize] = start..end;
    }
    if layout.of(Class::Data).end - contents > limits::OBJECT_PADDING {
        let what = "the padding that aligns its sections, in bytes,";
        return Err(Error::limit(what, limits::OBJECT_PADDING));
    }
    Ok(layout)
}
