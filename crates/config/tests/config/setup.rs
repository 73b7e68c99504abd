use std::fs;
use std::path::{Path, PathBuf};

use lanyard_config::{Config, Environment, LoadOptions};
use lanyard_policy::Access;
use lanyard_protocol::{Effect, Result};
use serde_json::Value;
use tempfile::TempDir;

pub const USER: &str = "~/.config/opencode/opencode.json";

/// A home folder and, beside it, a git project.
pub struct Setup {
    pub home: PathBuf,
    pub project: PathBuf,
    /// Where loading starts.
    pub directory: PathBuf,
    variables: Vec<(String, String)>,
    _folder: TempDir,
}

impl Setup {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let [home, project] = ["home", "project"].map(|name| folder.path().canonicalize().unwrap().join(name));
        fs::create_dir(&home).unwrap();
        let variables = vec![("HOME".into(), home.to_str().unwrap().into())];
        let setup = Self { home, directory: project.clone(), project, variables, _folder: folder };
        setup.write(".git/HEAD", "ref: refs/heads/main\n");
        setup
    }

    pub fn with(user: Value, project: Value) -> Self {
        let setup = Self::new();
        setup.json(USER, user).json("opencode.json", project);
        setup
    }

    /// In the project, or below `~`.
    pub fn path(&self, name: &str) -> PathBuf {
        name.strip_prefix("~/").map_or_else(|| self.project.join(name), |rest| self.home.join(rest))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.made_room_for(name), content).unwrap();
        self
    }

    pub fn json(&self, name: &str, value: Value) -> &Self {
        self.write(name, serde_json::to_string_pretty(&value).unwrap())
    }

    pub fn link(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        std::os::unix::fs::symlink(target, self.made_room_for(name)).unwrap();
        self
    }

    fn made_room_for(&self, name: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.variables.push((name.into(), value.into()));
        self
    }

    pub fn environment(&self) -> Environment {
        self.variables.iter().cloned().collect()
    }

    pub fn try_load(&self, options: LoadOptions) -> Result<Config> {
        Config::load_in(&self.environment(), &self.directory, options)
    }

    #[track_caller]
    pub fn load(&self) -> Config {
        self.try_load(LoadOptions::default()).unwrap()
    }

    #[track_caller]
    pub fn trusted(&self) -> Config {
        self.try_load(LoadOptions { trust: true, pure: false }).unwrap()
    }

    #[track_caller]
    pub fn error(&self) -> String {
        self.try_load(LoadOptions { trust: true, pure: false }).unwrap_err().message
    }
}

/// The verdict on a call written like `bash ls -l` or `edit src/a.rs`.
#[track_caller]
pub fn effect(config: &Config, agent: &str, call: &str) -> Effect {
    let (action, resource) = call.split_once(' ').unwrap();
    let access = match action {
        "bash" => Access::Shell { line: resource.into(), workdir: config.place.directory.clone() },
        "edit" => Access::Edit(config.layout().absolute(resource)),
        "read" => Access::Read(config.layout().absolute(resource)),
        _ => Access::named(action, resource),
    };
    config.policy(config.agent(agent).unwrap()).judge(&[access], &[]).effect
}

/// All the text that the config would put before a model.
pub fn prompts(config: &Config) -> String {
    let agents = config.agents.iter().filter_map(|agent| agent.prompt.clone());
    let commands = config.commands.iter().map(|command| command.template.clone());
    let skills = config.all_skills().map(|skill| skill.body().unwrap());
    let instructions = config.instructions().into_iter().map(|instruction| instruction.text);
    agents.chain(commands).chain(skills).chain(instructions).collect()
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "{wanted:?} is not in:\n{text}");
}
