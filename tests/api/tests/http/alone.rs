//! For tests that change their whole process.

use std::process::Command;

const MARK: &str = "KERNEL_TEST_ALONE";

/// Runs the calling test again in a process of its own, and returns whether this is that process.
pub fn in_own_process(variables: &[(&str, &str)]) -> bool {
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let test = std::thread::current().name().expect("a test's thread has its name").to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&test, "--exact", "--include-ignored", "--test-threads=1"]);
    let output = command.env(MARK, "1").envs(variables.iter().copied()).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(output.status.success() && out.contains(" 1 passed"), "{out}{err}");
    false
}
