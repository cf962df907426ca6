//! System V's `fmtmsg`, with the severities that `addseverity` adds.

use alloc::vec::Vec;
use core::ffi::{c_char, c_int, c_long};
use std::collections::BTreeMap;
use std::sync::Mutex;

use super::{c, lock};
use crate::c_text::bytes;

exports! { fmtmsg addseverity }

const BUILT_IN: [&[u8]; 5] = [b"", b"HALT", b"ERROR", b"WARNING", b"INFO"];
static ADDED: Mutex<BTreeMap<c_int, Vec<u8>>> = Mutex::new(BTreeMap::new());

// Where a message goes.
const PRINT: c_long = 0x100;
const CONSOLE: c_long = 0x200;
// Results other than success.
const NOT_OK: c_int = -1;
const NOT_PRINTED: c_int = 1;

/// The parts of a message, as `$MSGVERB` names them, with what leads and what follows each.
const PARTS: [[&str; 3]; 5] = [
    ["label", "", ": "],
    ["severity", "", ": "],
    ["text", "", "\n"],
    ["action", "TO FIX: ", "  "],
    ["tag", "", ""],
];

/// A null name takes the severity away.
unsafe extern "C" fn addseverity(severity: c_int, name: *const c_char) -> c_int {
    let is_done = match name.is_null() {
        _ if severity < BUILT_IN.len() as c_int => false,
        true => lock(&ADDED).remove(&severity).is_some(),
        false => {
            lock(&ADDED).insert(severity, bytes(name).to_vec());
            true
        }
    };
    if is_done { 0 } else { NOT_OK }
}

/// `wanted` lists the parts to show. If it has any other word, all are shown.
fn compose(values: [Option<&[u8]>; 5], wanted: &str) -> Vec<u8> {
    let words: Vec<_> = wanted.split_terminator(':').collect();
    let is_part = |word: &&str| PARTS.iter().any(|[name, ..]| name == word);
    let shows_all = words.is_empty() || !words.iter().all(is_part);
    let (mut message, mut separator) = (Vec::new(), "");
    for ([name, before, after], value) in PARTS.into_iter().zip(values) {
        if let Some(value) = value.filter(|_| shows_all || words.contains(&name)) {
            message.extend([separator.as_bytes(), before.as_bytes(), value].concat());
            separator = after;
        }
    }
    message.push(b'\n');
    message
}

unsafe extern "C" fn fmtmsg(
    class: c_long,
    label: *const c_char,
    severity: c_int,
    text: *const c_char,
    action: *const c_char,
    tag: *const c_char,
) -> c_int {
    let [label, text, action, tag] =
        [label, text, action, tag].map(|it| (!it.is_null()).then(|| bytes(it)));
    // A label is two names, of at most 10 and 14 bytes.
    let is_valid = |label: &[u8]| {
        let colon = label.iter().position(|&byte| byte == b':');
        colon.is_some_and(|colon| colon <= 10 && label.len() - colon <= 15)
    };
    let name = BUILT_IN.get(severity as usize).map(|name| name.to_vec());
    let name = name.or_else(|| lock(&ADDED).get(&severity).cloned());
    let Some(name) = name.filter(|_| label.is_none_or(is_valid)) else {
        return NOT_OK;
    };
    let values = [
        label,
        (severity != 0).then_some(&name[..]),
        text,
        action,
        tag,
    ];
    if class & CONSOLE != 0 {
        let message = compose(values, "");
        libc::syslog(
            libc::LOG_ERR,
            c"%.*s".as_ptr(),
            message.len() as c_int,
            message.as_ptr(),
        );
    }
    let message = compose(values, &std::env::var("MSGVERB").unwrap_or_default());
    let fails = class & PRINT != 0
        && libc::fwrite(message.as_ptr().cast(), message.len(), 1, c::stderr) != 1;
    if fails { NOT_PRINTED } else { 0 }
}
