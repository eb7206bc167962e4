//! What docs/security.md says of files and terminals, and that each claim there and in docs/safety.md has a test.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use slipway_lab::{scratch, tools};

fn sources(path: &Path) -> Result<String> {
    if path.is_dir() {
        return fs::read_dir(path)?.map(|entry| sources(&entry?.path())).collect();
    }
    Ok(if path.extension().is_some_and(|it| it == "rs") { fs::read_to_string(path)? } else { String::new() })
}

#[test]
fn every_claim_names_tests_that_exist() -> Result<()> {
    let page = fs::read_to_string(tools::repository().join("docs/security.md"))?;
    let tables =
        page.split("\n\n").filter(|block| block.lines().next().is_some_and(|it| it.ends_with("| Test |")));
    let rows: Vec<_> = tables.flat_map(|table| table.lines().skip(2)).collect();
    assert!(rows.len() > 20, "the tables have changed their form");
    for row in rows {
        for test in row.rsplit('|').nth(1).unwrap_or_default().replace('`', "").split(';').map(str::trim) {
            let (place, name) = match (test.split_once("::"), test.split_once(": ")) {
                (Some((module, name)), _) if tools::repository().join("tests/e2e").join(module).is_dir() => {
                    (format!("tests/e2e/{module}"), name)
                }
                (Some((module, name)), _) => (format!("tests/e2e/{module}.rs"), name),
                (_, Some(("slipway", name))) => ("scaler".into(), name),
                (_, Some(("slipway-agent", name))) => ("node-agent".into(), name),
                (_, Some(("slipway-join", name))) => ("join".into(), name),
                _ => panic!("{test:?} is not a test's name, in {row}"),
            };
            let code = sources(&tools::repository().join(&place))?;
            ensure!(code.contains(&format!("fn {name}(")), "{place} has no test {name}");
        }
    }
    Ok(())
}

#[test]
fn every_promise_of_the_safety_page_names_tests_that_exist() -> Result<()> {
    let page = fs::read_to_string(tools::repository().join("docs/safety.md"))?;
    let table = page.split("\n\n").find(|block| block.starts_with("| Promise |")).unwrap_or_default();
    let code = sources(&tools::repository().join("tests/sim/tests"))?
        + &sources(&tools::repository().join("tests/e2e"))?;
    assert!(table.lines().count() > 10, "the table has changed its form");
    for tests in table.lines().skip(2).filter_map(|row| row.rsplit('|').nth(1)) {
        ensure!(tests.contains('`'), "a promise has no test");
        for name in tests.split('`').skip(1).step_by(2) {
            ensure!(code.contains(&format!("fn {name}(")), "there is no test {name}");
        }
    }
    Ok(())
}

/// What a command says when it fails over `file`.
fn complaint(arguments: &[&str], file: &str) -> Result<String> {
    let directory = scratch::directory("hostile-file")?;
    fs::write(directory.join("file"), file)?;
    let output =
        Command::new(tools::built("slipway")?).env_clear().current_dir(directory).args(arguments).output()?;
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    Ok(String::from_utf8(output.stderr)?)
}

#[test]
fn an_error_writes_out_the_escapes_that_it_quotes() -> Result<()> {
    let pool = r#"{"kind": "NodePool", "metadata": {"name": "a"}, "spec": {"\u001b[2J\r": 1}}"#;
    let said = complaint(&["plan", "--file=file", "--catalogue=file"], pool)?;
    assert!(said.contains(r"spec.\u{1b}[2J\r: there is no such field"), "{said:?}");
    Ok(())
}

#[test]
fn a_bomb_in_a_kubeconfig_is_refused() -> Result<()> {
    let levels =
        (1..12).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let aliases = format!("a0: &a0 [x]\n{}", levels.collect::<String>());
    let nesting = format!("a: {}{}", "[".repeat(100_000), "]".repeat(100_000));
    for bomb in [aliases, nesting] {
        let said = complaint(&["status", "--kubeconfig=file"], &bomb)?;
        assert!(
            said.contains("cannot use the kubeconfig file")
                && ["budget", "limit"].iter().any(|word| said.contains(word)),
            "{said:.500}"
        );
    }
    Ok(())
}

#[test]
fn a_broken_kubeconfig_is_refused_by_line_and_not_quoted() -> Result<()> {
    let said =
        complaint(&["status", "--kubeconfig=file"], "users:\n- user: {token: hunter2}\n  name: a: b\n")?;
    assert!(said.contains("line 3") && !said.contains("hunter2"), "{said}");
    Ok(())
}
