#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| twinsign_fuzz::key_files::check(data));
