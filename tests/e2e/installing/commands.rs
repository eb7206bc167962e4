//! What a newcomer runs before there is a cluster.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use slipway_lab::tools;
use tokio::process::Command;

async fn printed(command: &mut Command) -> Result<String> {
    let output =
        command.current_dir(tools::repository()).stdin(Stdio::null()).kill_on_drop(true).output().await?;
    let stdout = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "{command:?}\n{stdout}{}", String::from_utf8_lossy(&output.stderr));
    Ok(stdout)
}

#[tokio::test]
async fn make_demo_tells_its_story_to_the_end() -> Result<()> {
    let lab = tools::built("slipway-lab")?;
    let target = lab.ancestors().nth(2).context("the lab is in no target directory")?;
    // Cargo has built the programs already, and is busy running this.
    let mut make = Command::new("make");
    make.args(["--old-file=lab-programs", "demo", "KEEP=0"])
        .env("CARGO_TARGET_DIR", target)
        .env_remove("MAKEFLAGS");
    let story = printed(&mut make).await?;
    let mut rest = story.as_str();
    for line in ["ordered: ", "Ready", "$ kubectl get machines", "server and Node are gone", "is stopping"] {
        rest = rest.split_once(line).with_context(|| format!("{line:?} is not in its place in {story}"))?.1;
    }
    Ok(())
}

#[tokio::test]
async fn bash_completes_commands_and_flags_and_other_shells_get_a_script() -> Result<()> {
    let slipway = tools::built("slipway")?;
    let script = r#"source <("$0" completions bash)
        complete=$(complete -p slipway | sed 's/.*-F \([^ ]*\).*/\1/')
        COMP_WORDS=(slipway "$@") COMP_CWORD=$#
        "$complete" slipway "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    for (typed, completed) in [("sta", "status"), ("status --wat", "--watch"), ("status -o js", "json")] {
        let mut bash = Command::new("bash");
        assert_eq!(
            printed(bash.args(["-c", script]).arg(&slipway).args(typed.split(' '))).await?.trim(),
            completed
        );
    }
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        let script = printed(Command::new(&slipway).args(["completions", shell])).await?;
        assert!(script.contains("probe-timeout"), "{shell}: {script}");
    }
    Ok(())
}
