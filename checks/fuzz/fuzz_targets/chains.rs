#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| twinsign_fuzz::chains::check(data));
