//! What is read by range requests: headers, and the supplement of colibri's container.

use std::collections::BTreeMap;

use super::*;

const INDEXER_SHARD: &str = "out-idx-00000.safetensors";

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures").join(name)
}

fn files_in(folder: &Path) -> BTreeMap<String, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (crate::file::name(&path), fs::read(path).unwrap())).collect()
}

fn contents(checkpoint: &Checkpoint, name: &str) -> Vec<u8> {
    let tensor = &checkpoint.tensors[name];
    fs::read(&checkpoint.files[tensor.file]).unwrap()[tensor.offset as usize..][..tensor.bytes() as usize].to_vec()
}

impl Setup {
    fn with_files(files: BTreeMap<String, Vec<u8>>) -> Self {
        let setup = Self::new(&[]);
        setup.hub.state().files = files;
        setup
    }

    /// The original on the Hub, and in the folder returned, a container without the indexer and the template.
    fn with_original() -> (Self, PathBuf) {
        let mut files = files_in(&fixture("glm_moe_dsa"));
        let tensors = Checkpoint::open(&fixture("glm_moe_dsa")).unwrap().tensors;
        let places = BTreeMap::from_iter(tensors.into_keys().map(|name| (name, "model.safetensors")));
        let index = serde_json::json!({ "weight_map": places }).to_string();
        files.insert("model.safetensors.index.json".into(), index.into());
        files.insert("chat_template.jinja".into(), "the original's".into());

        let setup = Self::with_files(files);
        let folder = setup.home.path().join("container");
        fs::create_dir(&folder).unwrap();
        for (name, bytes) in files_in(&fixture("glm_moe_dsa_colibri")) {
            if ![INDEXER_SHARD, "tokenizer_config.json"].contains(&name.as_str()) {
                fs::write(folder.join(name), bytes).unwrap();
            }
        }
        (setup, folder)
    }

    fn pull(&self, folder: &Path) -> Result<PathBuf, String> {
        pull_in(&self.environment, folder.to_str().unwrap(), &mut |_| ()).map_err(|error| error.to_string())
    }

    fn open(&self, folder: &Path) -> Checkpoint {
        supplement::apply(&self.environment, Checkpoint::open_files(folder).unwrap()).unwrap()
    }

    /// The bytes of large files asked for since the last call. Every request must have had an end.
    fn bytes_requested(&self) -> usize {
        let large = |request: &mock::Request| request.path.starts_with("/large/");
        self.hub.state().requests.drain(..).filter(large).map(|request| request.last.unwrap() + 1 - request.start).sum()
    }
}

#[test]
fn headers_describe_a_model_whose_weights_stay_on_the_hub() {
    for name in ["llama", "glm_moe_dsa_colibri", "granitemoe.gguf"] {
        let (path, padding) = (fixture(name), 8 << 20);
        let mut files = if path.is_dir() { files_in(&path) } else { [(name.into(), fs::read(&path).unwrap())].into() };
        // Stands for the gigabytes of a real model.
        files.iter_mut().rfind(|(name, _)| mock::is_large(name)).unwrap().1.resize(padding, 0);
        let setup = Setup::with_files(files);
        let (remote, local) = (headers_in(&setup.environment, MODEL).unwrap(), Checkpoint::open(&path).unwrap());
        assert_eq!((&remote.tensors, &remote.config.architecture), (&local.tensors, &local.config.architecture));
        assert!(remote.files.is_empty() && setup.listed().is_empty());
        assert!(setup.bytes_requested() <= padding / 4);
    }
    let only_config = headers_in(&Setup::new(&[("config.json", CONFIG)]).environment, MODEL).unwrap();
    assert!(only_config.tensors.is_empty() && only_config.config.architecture == "llama");
}

fn refuse(checkpoint: &Checkpoint) -> Result<(), Error> {
    Err(Error::unsupported(&checkpoint.path, format!("architecture {}", checkpoint.config.architecture)))
}

#[test]
fn a_gguf_that_cannot_run_is_refused_by_its_header() {
    let mut bytes = fs::read(fixture("granitemoe.gguf")).unwrap();
    bytes.resize(8 << 20, 0);
    let mut setup = Setup::with_files([("m.gguf".into(), bytes)].into());
    setup.environment.check = refuse;
    setup.assert_fails(MODEL, "unsupported architecture granitemoe");
    assert!(setup.bytes_requested() <= 2 << 20 && setup.listed().is_empty());
}

#[test]
fn a_drafter_needs_no_tokenizer_and_need_not_run_alone() {
    let mut setup = Setup::with_files(files_in(&fixture("drafters/dflash2")));
    setup.environment.check = refuse;
    let path = setup.resolve(MODEL).unwrap();
    assert!(Checkpoint::open(&path).unwrap().has("fc.weight"));
    setup.environment.offline = true;
    assert_eq!(setup.resolve(MODEL), Ok(path));
}

#[test]
fn shards_without_an_index_count_as_cached_only_once_all_have_arrived() {
    let mut setup = Setup::new(&[
        ("config.json", CONFIG),
        ("tiktoken.model", "YQ== 0"),
        ("tokenizer_config.json", r#"{"tokenizer_class": "TikTokenTokenizer", "added_tokens_decoder": {}}"#),
        ("out-00000.safetensors", "first"),
        ("out-mtp-00000.safetensors", WEIGHTS),
    ]);
    let patient = std::mem::replace(&mut setup.environment.timeout, Duration::from_millis(500));
    setup.hub.state().fault = Some(Fault::StallAt(10));
    setup.assert_fails(MODEL, "out-mtp-00000.safetensors");
    assert!(setup.listed().is_empty());

    (setup.hub.state().fault, setup.environment.timeout) = (None, patient);
    assert!(setup.resolve(MODEL).unwrap().join("tiktoken.model").exists());
    assert_eq!(setup.listed(), [(MODEL.to_owned(), 41)]);
}

#[test]
fn a_container_gets_just_the_indexer_and_template_and_is_not_written() {
    let (mut setup, folder) = Setup::with_original();
    let (before, original) = (files_in(&folder), Checkpoint::open(&fixture("glm_moe_dsa")).unwrap());
    let indexer = Vec::from_iter(original.tensors.keys().filter(|name| name.contains(".indexer.")));
    assert!(!setup.open(&folder).has(indexer[0]));

    assert_eq!(setup.pull(&folder), Ok(folder.clone()));
    let whole = setup.open(&folder);
    assert_eq!(whole.text.chat_template.as_deref(), Some("the original's"));
    assert!(indexer.iter().all(|name| contents(&whole, name) == contents(&original, name)));
    let wanted: u64 = indexer.iter().map(|&name| original.tensors[name].bytes()).sum();
    // Beyond the tensors, there is one request for the header and one for the norm.
    assert_eq!(setup.bytes_requested(), wanted as usize + (256 << 10) + 2 * 64);
    assert!(files_in(&folder) == before);

    setup.environment.offline = true;
    assert!(setup.pull(&folder).is_ok());
    File::options().write(true).open(whole.files.last().unwrap()).unwrap().set_len(5000).unwrap();
    assert!(!setup.open(&folder).has(indexer[0]));
    assert!(setup.pull(&folder).unwrap_err().contains("HF_HUB_OFFLINE"));
}

#[test]
fn nothing_is_kept_from_a_server_that_ignores_ranges_or_from_another_model() {
    let (setup, folder) = Setup::with_original();
    setup.hub.state().fault = Some(Fault::IgnoreRange);
    assert!(setup.pull(&folder).unwrap_err().contains("does not send the part"));

    setup.hub.state().fault = None;
    let norm = Checkpoint::open(&fixture("glm_moe_dsa")).unwrap().tensors["model.norm.weight"].offset;
    setup.hub.state().files.get_mut("model.safetensors").unwrap()[norm as usize] ^= 1;
    assert!(setup.pull(&folder).unwrap_err().contains("was not made from it"));
    assert!(!setup.environment.assets.exists());
}
