//! Copy relocations: a program keeps its own copy of each library's variable that its code names,
//! and everything else in the process has to use that copy too.

use crate::arch::{self, RelocationKind, Width};
use crate::elf::{Purpose, Query, RelaTable, Relocation, Sink, Span, Vaddr};
use crate::error::{Error, ErrorKind, Result, Text};
use crate::host::Lease;
use crate::link::{Object, Value};
use alloc::{format, sync::Arc, vec::Vec};
use object::elf::{STB_WEAK, STT_OBJECT};

pub struct Copy {
    pub place: Span,
    /// The address of the library's own variable, and the object whose memory that is.
    pub original: usize,
    owner: Arc<Object>,
}

struct Gather(Vec<Relocation>);

impl Sink for Gather {
    fn relative(&mut self, _place: Vaddr) -> Result<()> {
        Ok(())
    }

    fn table(&mut self, table: RelaTable<'_>) -> Result<()> {
        let mut all = (0..).map_while(|index| table.get(index));
        all.try_for_each(|relocation| self.other(relocation))
    }

    fn other(&mut self, relocation: Relocation) -> Result<()> {
        if arch::relocation_kind(relocation.kind) == Some(RelocationKind::Copy) {
            self.0.push(relocation);
        }
        Ok(())
    }
}

/// Finds and checks the source of each copy. `libraries` are in the order of lookup.
pub fn plan(program: &Object, libraries: &[Arc<Object>], host: &Arc<Object>) -> Result<Vec<Copy>> {
    let mut relocations = Gather(Vec::new());
    program.relocations.feed(&mut relocations, true)?;
    let copies = relocations.0.iter();
    let copies = copies.map(|relocation| plan_one(program, relocation, libraries, host));
    copies.filter_map(Result::transpose).collect()
}

fn plan_one(
    program: &Object,
    relocation: &Relocation,
    libraries: &[Arc<Object>],
    host: &Arc<Object>,
) -> Result<Option<Copy>> {
    let symbol = program.symbols.get(relocation.symbol)?;
    let query = Query {
        is_from_musl: program.is_for_musl,
        ..program
            .symbols
            .query(relocation.symbol, Purpose::Reference)?
    };
    let name = Text(query.name);
    let fault = |kind, why: &str| Error::new(kind, format!("it copies {name}, {why}"));
    let found = libraries.iter().find_map(|it| Some((it, it.find(&query)?)));
    let Some((provider, found)) = found else {
        if symbol.binding() == STB_WEAK {
            return Ok(None);
        }
        let error = Error::new(
            ErrorKind::MissingSymbols,
            format!("undefined symbol: {name}"),
        );
        return Err(error.with_symbols([query.name.to_vec()].into()));
    };
    let Value::Address(original) = found.value else {
        return Err(fault(ErrorKind::InvalidFile, "which is no plain variable"));
    };
    if !program.config.permits_import(query.name) {
        return Err(fault(ErrorKind::Denied, "which the host does not allow"));
    }
    if provider.may_unload() {
        let why = "from a library that the host has opened, and may close";
        return Err(fault(ErrorKind::Unsupported, why));
    }
    if provider.is_bridge() && super::mirror::is_beyond_reach(query.name) {
        let why = "which a static libc cannot share; rebuild it with -fPIC";
        return Err(fault(ErrorKind::Unsupported, why));
    }
    // The bridge knows no sizes.
    let size = match found.size {
        0 => symbol.size(),
        size => size.min(symbol.size()),
    };
    let owner = match provider.image.range().contains(&original) {
        true => provider,
        false => host,
    };
    let segment_of = |object: &Object, start| object.image.layout.segment(start, size).copied();
    let source = segment_of(owner, owner.image.vaddr(original));
    let target = segment_of(program, relocation.place).filter(|it| it.access.write);
    if target.is_none() || !source.is_some_and(|it| it.access.read) {
        let why = "and r_offset or st_size reaches outside the segments";
        return Err(fault(ErrorKind::InvalidFile, why));
    }
    let place = Span {
        start: relocation.place,
        size,
    };
    Ok(Some(Copy {
        place,
        original,
        owner: owner.clone(),
    }))
}

impl Copy {
    /// None of the program's code may be running.
    pub fn make(&self, program: &Object) -> Result<()> {
        let source = Span {
            start: self.owner.image.vaddr(self.original),
            ..self.place
        };
        let value = self.owner.image.read(source, "a copied variable")?;
        // SAFETY: the target is writable, has the value's size, and is not in use.
        let write = |target: *mut u8| unsafe { target.copy_from(value.as_ptr(), value.len()) };
        program.image.unsealed(self.place, None, write)
    }
}

/// The address of the variable that the program defines under this name.
pub fn variable_of(program: &Object, query: &Query<'_>) -> Option<(usize, usize)> {
    let symbol = program.symbols.find(query)?;
    let address = program.image.address(symbol.value());
    (symbol.is_plain() && symbol.kind() == STT_OBJECT).then_some((address, symbol.size()))
}

/// Points what `object` has bound to an original at its copy. Going by the address covers the
/// variable's other names.
///
/// A part of libc also gets the variables that a program may define for it, such as
/// `argp_program_version`.
pub fn redirect(
    object: &Object,
    lease: Option<&Lease>,
    program: &Object,
    copies: &[Copy],
) -> Result<()> {
    for relocation in object.relocations.imports() {
        let Relocation { place, symbol, .. } = relocation;
        let kind = arch::relocation_kind(relocation.kind);
        let is_got_entry = kind == Some(RelocationKind::GotEntry);
        let is_pointer = is_got_entry || kind == Some(RelocationKind::Absolute(Width::Word));
        let segment = object.image.layout.segment(place, 8);
        if !(is_pointer && place.0 % 8 == 0 && segment.is_some_and(|it| it.access.write)) {
            continue;
        }
        let addend = relocation.addend.unwrap_or(0);
        let defined = || {
            let query = object.symbols.query(symbol, Purpose::Reference).ok()?;
            Some(variable_of(program, &query)?.0)
        };
        object.image.replace_import(place, lease, |current| {
            let copy = (copies.iter()).find(|it| it.original == current.wrapping_sub(addend));
            let address = copy.map(|copy| program.image.address(copy.place.start));
            let address =
                address.or_else(|| (is_got_entry && object.is_runtime()).then(defined)?);
            address.map(|address| address.wrapping_add(addend))
        })?;
    }
    Ok(())
}
