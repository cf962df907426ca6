//! Doc tests that nothing borrowed through the API outlives its owner.
//!
//! Stable rustdoc ignores the error code of a `compile_fail` test, so a typing mistake would pass.
//! Each therefore has a twin that must compile, made of the same statements in another order.

/// After the set-up, `$borrowed` may be used before `$end`, and not after it.
macro_rules! borrows {
    ($($test:ident { $($setup:tt)* } $borrowed:expr, $end:expr;)*) => {$(
        #[doc = borrows!(@block "no_run" { $($setup)* }
            let borrowed = $borrowed; drop(borrowed); $end;)]
        #[doc = borrows!(@block "compile_fail,E0505" { $($setup)* }
            let borrowed = $borrowed; $end; drop(borrowed);)]
        mod $test {}
    )*};
    (@block $mode:literal { $($setup:tt)* } $($rest:tt)*) => {
        concat!(
            "```", $mode, "\nuse sograft::*;\n",
            stringify!(unsafe { $($setup)* $($rest)* }),
            "\nOk::<(), Error>(())\n```",
        )
    };
}

borrows! {
    a_symbol_ends_at_close { let library = Library::open("libm.so.6")?; }
        library.sym::<fn()>("f")?, library.close()?;

    a_symbol_ends_at_unload { let library = Library::open("libm.so.6")?; }
        library.sym::<fn()>("f")?, library.unload()?;

    a_versioned_symbol_ends_at_drop { let library = Library::open("libm.so.6")?; }
        library.sym_version::<fn()>("f", "V1")?, drop(library);

    a_path_ends_with_its_library { let library = Library::open("libm.so.6")?; }
        library.path(), drop(library);

    a_symbol_ends_with_its_bundle { let bundle = Bundle::builder().load(); }
        bundle.sym::<fn()>("f")?, drop(bundle);

    an_optional_function_ends_with_its_table {
        bindings! { struct Table {} optional { fn f(); } }
        let table = Table::bind(Library::this()?)?;
    } table.f(), drop(table);

    a_variadic_function_ends_with_its_table {
        bindings! { struct Table { fn f(first: i32, ...); } }
        let table = Table::bind(Library::this()?)?;
    } table.f(), drop(table);

    a_name_ends_with_its_location { let location = locate(std::ptr::null()).unwrap(); }
        location.symbol(), drop(location);

    a_path_ends_with_its_location { let location = locate(std::ptr::null()).unwrap(); }
        location.path(), drop(location);

    a_source_ends_with_its_bytes { let bytes = vec![0u8]; }
        Source::bytes("libplugin.so", &bytes), drop(bytes);
}

/// An observer may keep a copy of what an event names, but not the event's own bytes.
///
/// ```no_run
/// let (sender, _receiver) = std::sync::mpsc::channel();
/// let _ = sograft::Options::new().observer(move |event| {
///     if let sograft::Event::Tried { path, .. } = *event {
///         sender.send(path.to_vec()).unwrap();
///     }
/// });
/// ```
///
/// ```compile_fail,E0521
/// let (sender, _receiver) = std::sync::mpsc::channel();
/// let _ = sograft::Options::new().observer(move |event| {
///     if let sograft::Event::Tried { path, .. } = *event {
///         sender.send(path).unwrap();
///     }
/// });
/// ```
mod an_event_ends_with_the_call {}
