use serde_json::json;

use crate::http::Server;
use crate::sandbox::Sandbox;

#[test]
fn only_the_second_half_of_each_whole_chunk_is_scored() {
    // Each digit is one token, so the chunks of 8 are easy to see.
    let sandbox = Sandbox::new();
    sandbox.write("digits.txt", "3141592653589793238\n");
    let result = sandbox.run("perplexity --file digits.txt --context 8 --json").record();
    assert_eq!((&result["chunks"], &result["tokens"]), (&json!(2), &json!(6)));

    let server = Server::start("");
    let mut loss = 0.0;
    for chunk in ["31415926", "53589793"] {
        let reply = server.complete(json!({ "prompt": chunk, "max_tokens": 0, "echo": true, "logprobs": 0 })).json();
        let logprobs = reply["choices"][0]["logprobs"]["token_logprobs"].as_array().unwrap();
        loss -= logprobs[5..].iter().map(|logprob| logprob.as_f64().unwrap()).sum::<f64>();
    }
    assert!((result["perplexity"].as_f64().unwrap().ln() - loss / 6.0).abs() < 1e-5);

    assert_eq!(sandbox.run("perplexity --file digits.txt --context 8 --chunks 1 --json").record()["tokens"], 3);
    sandbox.run("perplexity --file digits.txt").assert_error(1, &["19 tokens", "512"]);
}
