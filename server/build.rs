fn main() {
    // `sqlx::migrate!` cannot tell Cargo that it reads this folder.
    println!("cargo::rerun-if-changed=migrations");
}
