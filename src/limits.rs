//! Bounds on what one file may ask for. `docs/limits.md` lists them beside what real libraries use.

/// Program headers in one file.
pub const PROGRAM_HEADERS: usize = 1024;
/// Address space that one image spans, in bytes.
pub const IMAGE_SIZE: usize = 64 << 30;
/// Alignment of a segment, in bytes.
pub const ALIGNMENT: usize = 1 << 30;
/// Entries in a dynamic section.
pub const DYNAMIC_ENTRIES: usize = 16384;
/// Bytes of segment contents that each packed relocation needs. The table itself can hold any
/// number in a few bytes.
pub const BYTES_PER_PACKED_RELOCATION: usize = 4;
/// Bytes past a segment's file contents that a relocation or a TLS image may reach. Linkers stay
/// inside the contents, but `sstrip` cuts off trailing zeros.
pub const ZERO_FILL_REACH: usize = 64 << 10;
/// Bytes in a symbol name or a search path list.
pub const NAME_LENGTH: usize = 65535;
/// Bytes in a library name or version name.
pub const PATH_LENGTH: usize = 4096;
/// Directories in one `DT_RPATH` or `DT_RUNPATH`, with those that it inherits.
pub const SEARCH_DIRECTORIES: usize = 4096;
/// Bytes in those directories, once tokens are replaced.
pub const SEARCH_DIRECTORY_BYTES: usize = 1 << 20;
/// Bytes of the paths that one open tries. A path counts for [`SHORTEST_TRIED_PATH`] at least.
pub const TRIED_PATH_BYTES: usize = 64 << 20;
/// What a short path counts for, since its system call costs more than its bytes do.
pub const SHORTEST_TRIED_PATH: usize = 128;
/// Symbols examined in one hash chain.
pub const HASH_CHAIN: usize = 4096;
/// Bytes of names that one search of a hash chain compares in vain.
pub const COMPARED_BYTES: usize = 256 << 10;
/// Bytes of symbol names that one file's relocations look up.
pub const LOOKED_UP_BYTES: usize = 256 << 20;
/// Times that a file's symbol names may add up to its string table, for it to be indexed.
pub const STRING_TABLE_REPEATS: usize = 16;
/// Version definitions and requirements in one file.
pub const VERSIONS: usize = 0x7fff;
/// Constructors or destructors in one file.
pub const INITIALISERS: usize = 1 << 20;
/// Bytes in one library's TLS block.
pub const TLS_SIZE: usize = 1 << 30;
/// Bytes in an object file, all of which is read into memory.
pub const OBJECT_SIZE: usize = 1 << 30;
/// Bytes of padding that the alignments of an object file's sections add up to.
pub const OBJECT_PADDING: usize = 64 << 20;
/// Libraries in one open.
pub const CLOSURE: usize = 16384;
/// Missing or unusable libraries that one open reports before it gives up.
pub const REPORTED_LIBRARIES: usize = 256;
/// Places that the error of one search lists.
pub const REPORTED_PLACES: usize = 64;
/// Bytes of undefined symbol names that one library's error lists.
pub const REPORTED_SYMBOL_BYTES: usize = 16 << 20;
