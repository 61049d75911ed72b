//! The input is an allowlist, a line `--`, and its lock.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let (allowlist, lock) = text.split_once("\n--\n").unwrap_or((&text, &text));
    necessary_door::harness::fuzz::policy(allowlist, lock);
});
