//! `sqlx::migrate!` embeds the migrations, but cannot tell Cargo to look out for new ones.

fn main() {
    println!("cargo::rerun-if-changed=migrations");
}
