#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| necessary_door::harness::fuzz::route(&String::from_utf8_lossy(bytes)));
