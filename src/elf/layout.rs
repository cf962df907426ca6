//! The program headers: what goes where in memory.

use super::{LE, ProgramHeader, Vaddr};
use crate::error::{Error, Result};
use crate::limits;
use crate::os::{Access, Offset};
use alloc::{format, vec::Vec};
use object::elf;

/// A range of link-time addresses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    pub start: Vaddr,
    pub size: usize,
}

impl Span {
    pub fn end(self) -> Vaddr {
        self.start.plus(self.size)
    }

    /// Whether `size` bytes at `address` lie inside.
    #[inline]
    pub fn holds(self, address: Vaddr, size: usize) -> bool {
        let offset = address.0.wrapping_sub(self.start.0);
        offset <= self.size && size <= self.size - offset
    }

    /// The whole pages that it touches.
    pub fn pages(self, page: usize) -> Self {
        let start = self.start.0 / page * page;
        Self {
            start: Vaddr(start),
            size: self.end().0.next_multiple_of(page) - start,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub memory: Span,
    pub offset: Offset,
    pub file_size: usize,
    pub access: Access,
}

impl Segment {
    /// The part that comes from the file. The rest is zero.
    pub fn contents(&self) -> Span {
        Span {
            start: self.memory.start,
            size: self.file_size,
        }
    }

    /// The part that loading may touch, if `size` bytes at `address` lie in it. A few bytes of a
    /// file must not make gigabytes of its `.bss` resident.
    pub fn reach(&self, address: Vaddr, size: usize, field: &str) -> Result<Span> {
        let reach = Span {
            size: self
                .memory
                .size
                .min(self.file_size + limits::ZERO_FILL_REACH),
            ..self.memory
        };
        reach.holds(address, size).then_some(reach).ok_or_else(|| {
            let what = format!("the distance of {field} past its segment's p_filesz");
            Error::limit(&what, limits::ZERO_FILL_REACH)
        })
    }
}

#[derive(Clone, Copy)]
pub struct TlsSegment {
    pub image: Span,
    pub size: usize,
    pub align: usize,
}

#[derive(Default)]
pub struct Layout {
    /// The non-empty `PT_LOAD`s.
    pub segments: Vec<Segment>,
    pub align: usize,
    pub dynamic: Option<Span>,
    pub tls: Option<TlsSegment>,
    pub relro: Option<Span>,
    pub eh_frame_header: Option<Span>,
    pub properties: Option<Span>,
    pub executable_stack: bool,
}

impl Layout {
    /// Reads the headers as they are. Call [`check`](Self::check) before mapping by them.
    pub fn read(headers: &[ProgramHeader]) -> Self {
        let mut layout = Self {
            align: 1,
            segments: Vec::with_capacity(4),
            ..Self::default()
        };
        for header in headers {
            let start = Vaddr(header.p_vaddr.get(LE) as usize);
            let memory = Span {
                start,
                size: header.p_memsz.get(LE) as usize,
            };
            let file_size = header.p_filesz.get(LE) as usize;
            let align = (header.p_align.get(LE) as usize).max(1);
            let has = |flag| header.p_flags.get(LE).contains(flag);
            match header.p_type.get(LE) {
                elf::PT_GNU_STACK => layout.executable_stack = has(elf::PF_X),
                _ if memory.size == 0 => {}
                elf::PT_LOAD => {
                    let write = has(elf::PF_W);
                    let access = Access {
                        read: has(elf::PF_R) || write,
                        write,
                        execute: has(elf::PF_X),
                    };
                    let offset = Offset(header.p_offset.get(LE) as usize);
                    let position = layout
                        .segments
                        .partition_point(|other| other.memory.start <= start);
                    layout.segments.insert(
                        position,
                        Segment {
                            memory,
                            offset,
                            file_size,
                            access,
                        },
                    );
                    // glibc ignores other values, so files with them exist.
                    if align.is_power_of_two() {
                        layout.align = layout.align.max(align);
                    }
                }
                elf::PT_DYNAMIC => {
                    layout.dynamic = Some(Span {
                        start,
                        size: file_size,
                    })
                }
                elf::PT_TLS => {
                    let image = Span {
                        start,
                        size: file_size,
                    };
                    layout.tls = Some(TlsSegment {
                        image,
                        size: memory.size,
                        align,
                    });
                }
                elf::PT_GNU_RELRO => layout.relro = Some(memory),
                elf::PT_GNU_PROPERTY => layout.properties = Some(memory),
                elf::PT_GNU_EH_FRAME => layout.eh_frame_header = Some(memory),
                _ => {}
            }
        }

        layout
    }

    /// From the first segment's start to the last one's end.
    pub fn extent(&self) -> Span {
        match (self.segments.first(), self.segments.last()) {
            (Some(first), Some(last)) => {
                let start = first.memory.start;
                Span {
                    start,
                    size: last.memory.end().0 - start.0,
                }
            }
            _ => Span::default(),
        }
    }

    /// The segment that holds `size` bytes at `address`.
    pub fn segment(&self, address: Vaddr, size: usize) -> Option<&Segment> {
        let after = self
            .segments
            .partition_point(|segment| segment.memory.start <= address);
        self.segments
            .get(after.checked_sub(1)?)
            .filter(|segment| segment.memory.holds(address, size))
    }

    /// The pages to make read-only after relocation. A partial last page stays writable, and so
    /// does a first page that holds another segment, as in a file linked for smaller pages.
    pub fn relro_pages(&self, page: usize) -> Option<Span> {
        let relro = self.relro?;
        let (mut start, end) = (relro.start.0 / page * page, relro.end().0 / page * page);
        let ends_ahead =
            |segment: &Segment| (start + 1..=relro.start.0).contains(&segment.memory.end().0);
        if start < end && self.segments.iter().any(ends_ahead) {
            start += page;
        }
        (start < end).then(|| Span {
            start: Vaddr(start),
            size: end - start,
        })
    }

    /// Proves that mapping these segments, and using each as its flags allow, cannot fault.
    pub fn check(&self, file_size: usize, page: usize) -> Result<()> {
        if self.segments.is_empty() {
            return Err(Error::invalid("the file has no PT_LOAD segment"));
        }
        self.segments
            .iter()
            .try_for_each(|segment| check_segment(segment, file_size))?;
        for (first, second) in self.segments.iter().zip(&self.segments[1..]) {
            if first.memory.end() > second.memory.start {
                return Err(Error::invalid(format!(
                    "PT_LOAD segments overlap at p_vaddr {}",
                    second.memory.start
                )));
            }
        }
        if self
            .segments
            .iter()
            .map(|segment| segment.file_size / 4)
            .sum::<usize>()
            > file_size
        {
            return Err(Error::invalid(
                "PT_LOAD segments repeat the file's contents more than four times",
            ));
        }
        if self.extent().size > limits::IMAGE_SIZE {
            return Err(Error::limit(
                "the span of the PT_LOAD segments in bytes",
                limits::IMAGE_SIZE,
            ));
        }
        if self.align > limits::ALIGNMENT {
            return Err(Error::limit(
                "p_align of a PT_LOAD segment",
                limits::ALIGNMENT,
            ));
        }
        if self.dynamic.is_none_or(|dynamic| dynamic.size == 0) {
            return Err(Error::invalid(
                "the file has no PT_DYNAMIC contents: it is not a shared object, or \
                 holds only debug information",
            ));
        }
        if let Some(pages) = self.relro_pages(page) {
            let mut covered = self.segments.iter().filter(|segment| {
                segment.memory.start < pages.end() && pages.start < segment.memory.end()
            });
            if !self.extent().pages(page).holds(pages.start, pages.size)
                || covered.any(|segment| segment.access.execute && !segment.access.write)
            {
                return Err(Error::invalid(
                    "PT_GNU_RELRO is outside the writable segments",
                ));
            }
        }
        self.tls.map_or(Ok(()), |tls| self.check_tls(tls))
    }

    fn check_tls(&self, tls: TlsSegment) -> Result<()> {
        if tls.size > limits::TLS_SIZE || tls.align > limits::TLS_SIZE {
            return Err(Error::limit(
                "p_memsz or p_align of PT_TLS",
                limits::TLS_SIZE,
            ));
        }
        if !tls.align.is_power_of_two() {
            return Err(Error::invalid("p_align of PT_TLS is not a power of two"));
        }
        if tls.image.size > tls.size {
            return Err(Error::invalid("p_filesz of PT_TLS exceeds its p_memsz"));
        }
        let Span { start, size } = tls.image;
        match self.segment(start, size) {
            _ if size == 0 => Ok(()),
            Some(segment) if segment.access.read => segment.reach(start, size, "PT_TLS").map(drop),
            _ => Err(Error::invalid("PT_TLS is outside the readable segments")),
        }
    }

    /// Whether each page belongs to one segment and lines up with a page of the file.
    /// A file linked for smaller pages than this kernel's fails that, and has to be copied.
    pub fn suits_paging(&self, page: usize) -> bool {
        let lines_up = |segment: &Segment| {
            segment.file_size == 0 || segment.offset.0 % page == segment.memory.start.0 % page
        };
        let mut neighbours = self.segments.iter().zip(self.segments.iter().skip(1));
        self.segments.iter().all(lines_up)
            && neighbours.all(|(first, second)| {
                first.memory.pages(page).end() <= second.memory.pages(page).start
            })
    }
}

fn check_segment(segment: &Segment, file_size: usize) -> Result<()> {
    const ADDRESS_SPACE: usize = 1 << 56;
    if segment.memory.start.0 > ADDRESS_SPACE || segment.memory.size > ADDRESS_SPACE {
        return Err(Error::invalid(
            "p_vaddr or p_memsz of a PT_LOAD segment is past the address space",
        ));
    }
    if segment.file_size > segment.memory.size {
        return Err(Error::invalid(
            "p_filesz of a PT_LOAD segment exceeds its p_memsz",
        ));
    }
    let end = segment.offset.0.saturating_add(segment.file_size);
    if segment.file_size > 0 && end > file_size {
        return Err(Error::invalid(format!(
            "the file is truncated: it has {file_size} bytes, and p_offset + p_filesz of a \
             PT_LOAD segment is {end}; copy or download it again"
        )));
    }
    Ok(())
}
