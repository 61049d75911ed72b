#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| necessary_door::harness::fuzz::posted(bytes));
