use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock, Mutex},
    time::{Duration, Instant},
};

use reqwest::{Method, header::HeaderMap};
use sandbox::{Content, Sandbox};
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub fn until(mut check: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(240);
    while !check() {
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// A sandbox with `orders` and `orders-dlq`, and a home for Nixie.
pub struct Rig {
    pub sandbox: Sandbox,
    pub endpoint: String,
    pub home: TempDir,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        Self::from(command.output().unwrap())
    }

    pub fn lines(&self) -> Vec<Value> {
        self.stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    #[track_caller]
    pub fn says(&self, code: i32, words: &str) {
        assert!(self.code == code && self.stderr.contains(words), "{self:?}");
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Rig {
    pub fn new(dead_letters: usize) -> Self {
        let (sandbox, _inside) = (Sandbox::new(1), RUNTIME.enter());
        sandbox.world().create_pair("orders", "orders-dlq", 5);
        (0..dead_letters).for_each(|n| {
            drop(
                sandbox
                    .world()
                    .dead_letter("orders", Content::new(format!(r#"{{"n":{n}}}"#))),
            )
        });
        Self {
            endpoint: sandbox.listen(0).unwrap(),
            sandbox,
            home: tempfile::tempdir().unwrap(),
        }
    }

    pub fn configure(&self, toml: &str) {
        std::fs::write(self.home.path().join("nixie.toml"), toml).unwrap();
    }

    /// `line` is a shell command in which `nixie` is the binary under test.
    pub fn shell(&self, line: &str) -> Command {
        let (mut command, home) = (Command::new("sh"), self.home.path());
        command
            .args([
                "-c",
                &line.replace("nixie ", "exec \"$0\" "),
                env!("CARGO_BIN_EXE_nixie"),
            ])
            .current_dir(home)
            .env_clear();
        command
            .envs([("HOME", home), ("NIXIE_DATA_DIR", &home.join("data"))])
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command.envs([
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_REGION", "eu-west-1"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ]);
        command.env("AWS_ENDPOINT_URL", &self.endpoint).envs(
            home.join("nixie.toml")
                .exists()
                .then_some(("NIXIE_CONFIG", "nixie.toml")),
        );
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.shell(line))
    }

    /// How many it has, and how many of those are hidden.
    pub fn depth(&self, queue: &str) -> (usize, usize) {
        let mut world = self.sandbox.world();
        (world.queue(queue).depth(), world.queue(queue).in_flight())
    }

    pub fn serve(&self) -> Server {
        Server::start(self.shell("nixie serve --listen 127.0.0.1:0"))
    }
}

pub struct Server {
    child: Child,
    pub url: String,
    pub log: Arc<Mutex<String>>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }
}

impl Server {
    pub fn start(mut command: Command) -> Self {
        let mut child = command.spawn().unwrap();
        let (mut lines, log) = (
            BufReader::new(child.stderr.take().unwrap())
                .lines()
                .map_while(Result::ok),
            Arc::<Mutex<String>>::default(),
        );
        let first = lines.next().unwrap_or_default();
        let port = first
            .split("127.0.0.1:")
            .nth(1)
            .and_then(|rest| rest.split('/').next())
            .unwrap_or_else(|| panic!("{first}"));
        let written = log.clone();
        std::thread::spawn(move || {
            lines.for_each(|line| written.lock().unwrap().extend([&line, "\n"]))
        });
        Self {
            child,
            url: format!("http://127.0.0.1:{port}"),
            log,
        }
    }

    /// `request` is a method and a path. A body that starts with `{` is sent as JSON, and any other as a form.
    pub fn call(&self, request: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| engine::http_client().unwrap());
        let (method, path) = request.split_once(' ').unwrap();
        let kind = match body.chars().next() {
            Some('{') => "application/json",
            Some('-') => "multipart/form-data; boundary=b",
            _ => "application/x-www-form-urlencoded",
        };
        let request = CLIENT
            .request(
                method.parse::<Method>().unwrap(),
                format!("{}{path}", self.url),
            )
            .timeout(Duration::from_secs(60));
        let request = headers.iter().fold(
            request.header("content-type", kind),
            |request, (name, value)| request.header(*name, *value),
        );
        RUNTIME.block_on(async {
            let response = request.body(body.to_owned()).send().await.unwrap();
            Answer {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                body: response.text().await.unwrap(),
            }
        })
    }

    pub fn get(&self, path: &str) -> Answer {
        self.call(&format!("GET {path}"), &[], "")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
