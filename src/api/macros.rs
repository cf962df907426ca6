//! The `bindings!` macro.

/// Declares a struct of a library's functions and variables, which keeps that library alive.
///
/// Entries are written as in an `extern "C"` block. `= "symbol"` gives the library's name for one,
/// and `= "symbol@VERSION"` its version too. Those in the `optional` block may be absent.
///
/// | Entry | Method |
/// |---|---|
/// | `fn f(x: A) -> R;` | `unsafe fn f(&self, x: A) -> R` |
/// | `fn f(x: A, ...) -> R;` | `fn f(&self) -> Symbol<unsafe extern "C-unwind" fn(A, ...) -> R>` |
/// | `static v: T;` | `fn v(&self) -> NonNull<T>` |
/// | optional `fn` | `fn f(&self) -> Option<Symbol<unsafe extern "C-unwind" fn(A) -> R>>` |
/// | optional `static` | `fn v(&self) -> Option<NonNull<T>>` |
///
/// A C++ exception or a panic may pass through any of the functions.
///
/// The struct is `Send`, `Sync` and `Debug`, and implements [`Bindings`](crate::Bindings). The
/// address of a thread-local variable is that of the thread that bound the table.
///
/// ```
/// use std::ffi::c_int;
/// use sograft::{Bindings, Library};
///
/// sograft::bindings! {
///     /// Part of the C maths library.
///     pub struct Math {
///         pub fn hypot(x: f64, y: f64) -> f64;
///         /// The logarithm of the magnitude of the gamma function.
///         pub fn log_gamma(x: f64) -> f64 = "lgamma";
///     }
///     optional {
///         pub static signgam: c_int;
///         pub fn exp(x: f64) -> f64 = "exp@GLIBC_2.29";
///         pub fn square_circle(radius: f64) -> f64;
///     }
/// }
///
/// // SAFETY: the declarations are those of <math.h>.
/// unsafe {
///     let math = Math::bind(Library::open("libm.so.6")?)?;
///     assert_eq!(math.hypot(3.0, 4.0), 5.0);
///     assert_eq!(math.log_gamma(1.0), 0.0);
///     if let Some(exp) = math.exp() {
///         assert_eq!(exp(0.0), 1.0);
///     }
///     assert!(math.square_circle().is_none());
/// }
/// # Ok::<(), sograft::Error>(())
/// ```
#[macro_export]
macro_rules! bindings {
    // Both blocks become one flat list. Nothing recurses, so a table may have thousands of entries.
    (
        $(#[$attribute:meta])* $vis:vis struct $table:ident { $($required:tt)* }
        $(optional { $($optional:tt)* })?
    ) => {
        $crate::__bindings! {
            [$(#[$attribute])* $vis struct $table]
            required { $($required)* }
            optional { $($($optional)*)? }
        }
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! __bindings {
    (
        [$(#[$attribute:meta])* $vis:vis struct $table:ident]
        $($need:ident {$(
            $(#[doc = $doc:expr])* $entry_vis:vis $kind:ident $name:ident
            $(($($parameters:tt)*) $(-> $result:ty)?)? $(: $variable:ty)? $(= $symbol:literal)?;
        )*})*
    ) => {
        $(#[$attribute])*
        #[allow(non_snake_case, dead_code)]
        $vis struct $table {
            $($($name: $crate::__private::$need,)*)*
            __owner: $crate::__private::Owner,
        }

        impl $crate::Bindings for $table {
            unsafe fn bind(exports: impl $crate::Exports) -> $crate::Result<Self> {
                #[allow(unused_mut)]
                let mut binder = $crate::__private::Binder::new(
                    exports,
                    const { &[$($([$($symbol,)? ::core::stringify!($name)][0],)*)*] },
                );
                ::core::result::Result::Ok($table {
                    $($($name: binder.$need([$($symbol,)? ::core::stringify!($name)][0]),)*)*
                    __owner: binder.finish()?,
                })
            }

            fn exports(&self) -> &dyn $crate::Exports {
                &*self.__owner
            }

            const __FROM_THE_MACRO: () = ();
        }

        impl ::core::fmt::Debug for $table {
            fn fmt(&self, out: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                let path = self.__owner.path();
                out.debug_tuple(::core::stringify!($table)).field(&path).finish()
            }
        }

        // The names and signatures are the library's to choose, and a table may list unused ones.
        #[allow(non_snake_case, dead_code, missing_docs, clippy::all)]
        impl $table {
            $($($crate::__bindings! {
                @ $need $kind [$(#[doc = $doc])* $entry_vis] $name
                $(($($parameters)*) $(-> $result)?)? $(: $variable)?
            })*)*
        }
    };

    (@ required fn [$($head:tt)*] $name:ident
        ($($parameter:ident: $type:ty),* $(,)?) $(-> $result:ty)?
    ) => {
        #[inline]
        $($head)* unsafe fn $name(&self, $($parameter: $type),*) $(-> $result)? {
            // SAFETY: the caller of `bind` vouched for the types, and this one for the arguments.
            unsafe {
                self.$name.function::<unsafe extern "C-unwind" fn($($type),*) $(-> $result)?>()(
                    $($parameter),*
                )
            }
        }
    };
    (@ required fn [$($head:tt)*] $name:ident ($($parameters:tt)*) $(-> $result:ty)?) => {
        #[inline]
        $($head)* fn $name(
            &self,
        ) -> $crate::Symbol<'_, unsafe extern "C-unwind" fn($($parameters)*) $(-> $result)?> {
            // SAFETY: the type is an `unsafe` function's.
            unsafe { self.$name.function() }
        }
    };
    (@ optional fn [$($head:tt)*] $name:ident ($($parameters:tt)*) $(-> $result:ty)?) => {
        #[inline]
        $($head)* fn $name(&self) -> ::core::option::Option<
            $crate::Symbol<'_, unsafe extern "C-unwind" fn($($parameters)*) $(-> $result)?>,
        > {
            // SAFETY: the type is an `unsafe` function's.
            self.$name.as_ref().map(|entry| unsafe { entry.function() })
        }
    };
    (@ required static [$($head:tt)*] $name:ident: $type:ty) => {
        #[inline]
        $($head)* fn $name(&self) -> ::core::ptr::NonNull<$type> {
            self.$name.variable()
        }
    };
    (@ optional static [$($head:tt)*] $name:ident: $type:ty) => {
        #[inline]
        $($head)* fn $name(&self) -> ::core::option::Option<::core::ptr::NonNull<$type>> {
            self.$name.as_ref().map($crate::__private::Entry::variable)
        }
    };
}
