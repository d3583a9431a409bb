//! Compares conversions of the tiny models with those of llama.cpp's converter, which kept their weights as floats.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rufous_checkpoint::Checkpoint;
use rufous_convert::{Conversion, Error, Recipe};
use rufous_store::{ModelFile, Part, Source, read_floats};

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures")
}

fn conversion(folder: &Path) -> Conversion {
    let output = folder.join("model.gguf");
    Conversion { recipe: Recipe::Q8_0, output, name: "tiny".into(), overwrite: true, threads: None }
}

fn values(checkpoint: &Checkpoint, name: &str, shape: &[usize]) -> Vec<f32> {
    let file: Arc<dyn Source> = Arc::new(ModelFile::open(&checkpoint.files[0]).unwrap());
    let weights = checkpoint.weights(name, shape).unwrap();
    read_floats(&[file], Part::new(weights.encoding, weights.planes, weights.rows, weights.columns)).unwrap()
}

#[test]
fn tensors_have_the_same_names_shapes_and_values() {
    let (folder, mut compared) = (tempfile::tempdir().unwrap(), 0);
    for source in fixtures().read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let (true, Ok(mut theirs)) = (source.is_dir(), Checkpoint::open(&source.with_extension("gguf"))) else {
            continue;
        };
        theirs.tensors.retain(|name, _| !name.contains("nextn"));
        let conversion = conversion(folder.path());
        conversion.run(&Checkpoint::open(&source).unwrap(), |_, _| ControlFlow::Continue(())).unwrap();
        let ours = Checkpoint::open(&conversion.output).unwrap();

        assert_eq!(Vec::from_iter(ours.tensors.keys()), Vec::from_iter(theirs.tensors.keys()), "{source:?}");
        for (name, tensor) in &theirs.tensors {
            // This also checks the shape, in which dimensions of 1 do not count.
            let [ours, theirs] = [&ours, &theirs].map(|checkpoint| values(checkpoint, name, &tensor.shape));
            for (ours, theirs) in ours.chunks(32).zip(theirs.chunks(32)) {
                let step = theirs.iter().fold(0.0, |most, value| value.abs().max(most)) / 127.0;
                assert!(ours.iter().zip(theirs).all(|(a, b)| (a - b).abs() <= step), "{source:?}: {name}");
            }
        }
        compared += 1;
    }
    assert!(compared >= 4);
}

#[test]
fn an_interrupted_conversion_leaves_nothing() {
    let (folder, source) = (tempfile::tempdir().unwrap(), Checkpoint::open(&fixtures().join("granitemoe")).unwrap());
    let halfway = |done, total| if done > total / 2 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
    assert!(matches!(conversion(folder.path()).run(&source, halfway), Err(Error::Interrupted)));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}
