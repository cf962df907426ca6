//! `check`.

use crate::common::Scratch;
use crate::sograft;

#[test]
fn check_keeps_the_messages_of_the_script_that_it_replaces() {
    let scratch = Scratch::new();
    for name in ["libgood.so.1", "librenamed.so"] {
        scratch.c(name, "int x;", &["-Wl,-soname,libgood.so.1"]);
    }
    scratch.c("libnameless.so", "int x;", &[]);
    scratch.write("empty.a", "");
    let passed = sograft(
        &scratch,
        "check ./libgood.so.1 True librenamed.so False empty.a False",
    );
    assert_eq!(
        passed.success().stdout,
        "./libgood.so.1\nlibrenamed.so\nempty.a\n"
    );

    for (words, message) in [
        (
            "librenamed.so True",
            "None of the libraries match their SONAME: librenamed.so",
        ),
        (
            "libnameless.so True",
            "None of the libraries match their SONAME: libnameless.so",
        ),
        (
            "empty.a True",
            "None of the libraries match their SONAME: empty.a",
        ),
        ("absent.so False", "No library found under: absent.so"),
        (". False", "No library found under: ."),
        ("absent.so", "Expected even number of arguments"),
        ("librenamed.so true", "Expected True or False: true"),
    ] {
        let failed = sograft(&scratch, &format!("check libgood.so.1 True {words}")).exited_with(1);
        assert_eq!((&*failed.stdout, failed.stderr.trim_end()), ("", message));
    }
}
