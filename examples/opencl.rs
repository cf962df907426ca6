//! Runs an OpenCL kernel through a bundle, looking names up as JOCL does.
//!
//! `cargo run --example opencl` needs an OpenCL driver, such as Debian's pocl-opencl-icd.

use std::error::Error;
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::thread;

use sograft::{Bindings, Bundle, Candidates};

type Id = *mut c_void;
type Unused = *const c_void;
type GetAddress = unsafe extern "C" fn(*const c_char) -> *mut c_void;

const DEVICE_TYPE_ALL: u64 = 0xffff_ffff;
const MEM_COPY_HOST_PTR: u64 = 1 << 5;
const KERNEL: &CStr =
    c"kernel void square(global int *x) { x[get_global_id(0)] *= x[get_global_id(0)]; }";

sograft::bindings! {
    struct OpenCl {
        // The bundle drops the suffix, which JOCL's generated code puts on wrapped functions.
        fn clGetPlatformIDsImpl(room: u32, platforms: *mut Id, count: *mut u32) -> i32;
        fn clGetDeviceIDs(platform: Id, kind: u64, room: u32, devices: *mut Id, count: *mut u32) -> i32;
        fn clCreateContext(
            properties: Unused, count: u32, devices: *const Id, notify: Unused, data: Unused,
            status: *mut i32,
        ) -> Id;
        fn clCreateCommandQueue(context: Id, device: Id, properties: u64, status: *mut i32) -> Id;
        fn clCreateProgramWithSource(
            context: Id, count: u32, sources: *const *const c_char, lengths: Unused, status: *mut i32,
        ) -> Id;
        fn clBuildProgram(
            program: Id, count: u32, devices: Unused, options: Unused, notify: Unused, data: Unused,
        ) -> i32;
        fn clCreateKernel(program: Id, name: *const c_char, status: *mut i32) -> Id;
        fn clCreateBuffer(context: Id, flags: u64, size: usize, data: *mut i32, status: *mut i32) -> Id;
        fn clSetKernelArg(kernel: Id, index: u32, size: usize, value: *const Id) -> i32;
        fn clEnqueueNDRangeKernel(
            queue: Id, kernel: Id, dimensions: u32, offset: Unused, size: *const usize, group: Unused,
            waits: u32, wait_list: Unused, event: Unused,
        ) -> i32;
        fn clEnqueueReadBuffer(
            queue: Id, buffer: Id, blocking: u32, offset: usize, size: usize, data: *mut i32,
            waits: u32, wait_list: Unused, event: Unused,
        ) -> i32;
    }
    optional {
        /// An extension of the ICD loader, which it does not export.
        fn clGetICDLoaderInfoOCLICD(what: u32, room: usize, text: *mut c_char, size: Unused) -> i32;
        fn clCreateSubDevicesEXT(
            device: Id, properties: Unused, room: u32, devices: *mut Id, count: *mut u32,
        ) -> i32;
    }
}

fn load() -> sograft::Result<OpenCl> {
    let builder = Bundle::builder()
        .tool(Candidates::new().stem("OpenCL", &["1"]))
        .rename(|name| name.strip_suffix(b"Impl").unwrap_or(name).to_vec())
        .proc_address("clGetExtensionFunctionAddress", |get: GetAddress, name| {
            let suffixes: [&[u8]; 3] = [b"KHR", b"EXT", b"OCLICD"];
            if !suffixes
                .iter()
                .any(|suffix| name.to_bytes().ends_with(suffix))
            {
                return null_mut();
            }
            // SAFETY: it takes any C string.
            let address = unsafe { get(name.as_ptr()) };
            println!(
                "asked the driver for {name:?}: found {}",
                !address.is_null()
            );
            address
        });
    // SAFETY: the machine's OpenCL is trusted, and the declarations follow <CL/cl.h>.
    unsafe {
        let bundle = builder.load_on(|job| drop(thread::spawn(job)))?;
        println!("{bundle:?}");
        OpenCl::bind(bundle.complete()?)
    }
}

fn check(status: i32, step: &str) -> Result<(), String> {
    match status {
        0 => Ok(()),
        _ => Err(format!("{step} failed with OpenCL status {status}")),
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // A driver's threads run until the process ends, so its libraries must stay.
    let cl: &OpenCl = Box::leak(Box::new(load()?));
    let mut numbers = [1, 2, 3, 4];
    let (count, size, none) = (numbers.len(), size_of_val(&numbers), null());
    let (mut platform, mut device, data) = (null_mut(), null_mut(), numbers.as_mut_ptr());

    // SAFETY: each pointer is null or as large as stated. A failed creation gives a null object,
    // which the next call that is checked refuses.
    unsafe {
        check(
            cl.clGetPlatformIDsImpl(1, &mut platform, null_mut()),
            "finding a platform",
        )?;
        let status = cl.clGetDeviceIDs(platform, DEVICE_TYPE_ALL, 1, &mut device, null_mut());
        check(status, "finding a device")?;
        let context = cl.clCreateContext(none, 1, &device, none, none, null_mut());
        let queue = cl.clCreateCommandQueue(context, device, 0, null_mut());
        let program = cl.clCreateProgramWithSource(context, 1, &KERNEL.as_ptr(), none, null_mut());
        check(
            cl.clBuildProgram(program, 0, none, none, none, none),
            "building",
        )?;
        let kernel = cl.clCreateKernel(program, c"square".as_ptr(), null_mut());
        let buffer = cl.clCreateBuffer(context, MEM_COPY_HOST_PTR, size, data, null_mut());
        check(
            cl.clSetKernelArg(kernel, 0, size_of::<Id>(), &buffer),
            "passing the buffer",
        )?;
        let status = cl.clEnqueueNDRangeKernel(queue, kernel, 1, none, &count, none, 0, none, none);
        check(status, "running")?;
        check(
            cl.clEnqueueReadBuffer(queue, buffer, 1, 0, size, data, 0, none, none),
            "reading",
        )?;
    }
    println!("squares: {numbers:?}");
    Ok(())
}
