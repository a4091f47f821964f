//! Policy for the Docker commands that start nothing: a command file to the client's arguments.

use crate::config::Docker;
use crate::model::error::{Context, Result};
use crate::model::names::{ContainerId, is_number, is_word, number};
use crate::policy::command_file::{CommandFile, DOCKER_SECTION};
use crate::policy::mounts::is_volume_name;

/// Another template could print any container's environment.
const INSPECT_FORMATS: [&str; 4] = [
    "{{.State.Status}}",
    "{{.State.Status}},{{.Config.StopSignal}}",
    "{{range(.NetworkSettings.Networks)}}{{.IPAddress}},{{end}}{{.Config.Hostname}}",
    "{{json .NetworkSettings.Ports}}",
];

#[derive(Debug, PartialEq)]
pub enum Plan {
    Client(Vec<String>),
    Remove(ContainerId),
}

pub(super) fn verb(file: &CommandFile) -> Result<&str> {
    ensure!(file.section == DOCKER_SECTION, "the command file's section is not [{DOCKER_SECTION}]");
    let verb = file.require("docker-command")?;
    ensure!(verb == "run" || file.get("docker-config").is_none(), "docker-config is allowed only with run");
    Ok(verb)
}

pub(super) fn name(file: &CommandFile) -> Result<ContainerId> {
    ContainerId::parse(file.require("name")?).context(|| "name")
}

/// `[host[:port]/]path[:tag][@sha256:digest]`
pub(super) fn image(text: &str) -> Result<&str> {
    let (reference, digest) =
        text.split_once("@sha256:").map_or((text, None), |(rest, digest)| (rest, Some(digest)));
    let tagged = reference.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    let (name, tag) = tagged.map_or((reference, None), |(name, tag)| (name, Some(tag)));
    let is_host = |host: &str| {
        let (host, port) = host.split_once(':').unwrap_or((host, "0"));
        is_word(host, ".-") && is_number(port)
    };
    let path = name.split_once('/').filter(|(host, _)| is_host(host)).map_or(name, |(_, path)| path);
    let is_step = |step| is_word(step, "_.-") && !matches!(step, "." | "..") && step == step.to_lowercase();
    let is_image = text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && path.split('/').all(is_step)
        && tag.is_none_or(|tag| is_word(tag, "_.-"))
        && digest.is_none_or(|digest| is_word(digest, "") && (12..=64).contains(&digest.len()));
    ensure!(is_image, "{text:?} is not an image name");
    Ok(text)
}

fn signal(text: &str) -> Result<&str> {
    let is_name = is_word(text, "+-") && text.starts_with(|first: char| first.is_ascii_alphabetic());
    ensure!(
        is_name || number(text, 1..=64).is_ok(),
        "the signal {text:?} is not a name or a number from 1 to 64"
    );
    Ok(text)
}

fn words<const N: usize>(words: [&str; N]) -> Vec<String> {
    words.map(str::to_owned).into()
}

pub fn inspect(format: &str, id: &ContainerId) -> Result<Vec<String>> {
    ensure!(
        INSPECT_FORMATS.contains(&format),
        "the inspect format {format:?} is not one that the NodeManager uses"
    );
    Ok(words(["inspect", "--type=container", &format!("--format={format}"), id]))
}

pub fn exec(file: &CommandFile) -> Result<Vec<String>> {
    let mut arguments = words([verb(file)?, "-it", &name(file)?]);
    arguments.extend(file.launch_command()?.into_iter().map(str::to_owned));
    Ok(arguments)
}

/// For `--run-docker`.
pub fn plan(file: &CommandFile, config: &Docker) -> Result<Plan> {
    Ok(Plan::Client(match verb(file)? {
        "rm" => return name(file).map(Plan::Remove),
        "stop" => match file.get("time") {
            Some(time) if is_number(time) => words(["stop", "-t", time, &name(file)?]),
            Some(time) => bail!("the stop time {time:?} is not a number"),
            None => words(["stop", &name(file)?]),
        },
        "kill" => match file.get("signal") {
            Some(text) => words(["kill", &format!("--signal={}", signal(text)?), &name(file)?]),
            None => words(["kill", &name(file)?]),
        },
        "pull" => words(["pull", image(file.require("image")?)?]),
        "images" => {
            let mut arguments = words(["images"]);
            arguments.extend(file.get("image").map(image).transpose()?.map(str::to_owned));
            [arguments, words(["--format={{json .}}", "--filter=dangling=false"])].concat()
        }
        "inspect" => inspect(file.require("format")?, &name(file)?)?,
        "volume" => volume(file, config)?,
        verb @ ("run" | "start" | "exec" | "load") => {
            bail!("docker {verb} is not allowed through --run-docker")
        }
        verb => bail!("the docker-command {verb:?} is unknown"),
    }))
}

fn volume(file: &CommandFile, config: &Docker) -> Result<Vec<String>> {
    match file.require("sub-command")? {
        "ls" if file.get("format").is_none() => Ok(words(["volume", "ls"])),
        "ls" => bail!("volume ls takes no format"),
        "create" => {
            let (name, driver) = (file.require("volume")?, file.require("driver")?);
            ensure!(is_volume_name(name), "{name:?} is not a volume name");
            ensure!(
                config.volume_drivers.contains(driver),
                "the driver {driver:?} is not in docker.allowed.volume-drivers"
            );
            Ok(words(["volume", "create", &format!("--driver={driver}"), name]))
        }
        other => bail!("the volume sub-command {other:?} is not create or ls"),
    }
}
