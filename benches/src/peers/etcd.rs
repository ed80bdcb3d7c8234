//! One etcd node: a `Txn` over gRPC, with all clients on one channel.

use std::io::Write;

use anyhow::{Context, ensure};
use bytes::Bytes;
use h2::client::SendRequest;
use prost::Message;
use tempfile::TempDir;

use crate::{
    http::connect_loopback,
    load::{CONNECTION_COUNT, LINE_COUNT, LoadStats, StopCondition, run_load},
    order_content::write_order,
    process::{Process, build_child_command, create_temp_directory, find_free_port},
};

const GENERATION: u64 = 1;
const RESULT_LESS: i32 = 2;
const TARGET_VALUE: i32 = 3;
const GRPC_PREFIX_BYTES: usize = 5;

// The fields of etcd's `rpc.proto` that are used here.

#[derive(Message)]
struct TxnRequest {
    #[prost(message, repeated, tag = "1")]
    compare: Vec<Compare>,
    #[prost(message, repeated, tag = "2")]
    success: Vec<RequestOp>,
}

#[derive(Message)]
struct Compare {
    #[prost(int32, tag = "1")]
    result: i32,
    #[prost(int32, tag = "2")]
    target: i32,
    #[prost(bytes, tag = "3")]
    key: Vec<u8>,
    #[prost(bytes, tag = "7")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RequestOp {
    #[prost(message, optional, tag = "2")]
    request_put: Option<PutRequest>,
}

#[derive(Message)]
struct PutRequest {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
    #[prost(bytes, tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct TxnResponse {
    #[prost(bool, tag = "2")]
    succeeded: bool,
}

pub struct Etcd {
    pub process: Process,
    channel: SendRequest<Bytes>,
    draft_count: usize,
    _directory: TempDir,
}

impl Etcd {
    /// Starts a node, and stores `draft_count` drafts in it.
    pub async fn start(draft_count: usize) -> anyhow::Result<Self> {
        let directory = create_temp_directory()?;
        let port = find_free_port()?;
        let client_url = format!("http://127.0.0.1:{port}");
        let peer_url = format!("http://127.0.0.1:{}", find_free_port()?);
        let mut command = build_child_command("etcd");
        command.current_dir(&directory);
        command.args(["--listen-client-urls", &client_url, "--advertise-client-urls", &client_url]);
        command.args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url]);
        command.args(["--initial-cluster", &format!("default={peer_url}")]);
        let process = Process::start(&mut command, directory.path(), port)?;

        let (channel, connection) = h2::client::handshake(connect_loopback(port).await?).await?;
        tokio::spawn(connection);
        let mut clients = vec![channel.clone(); CONNECTION_COUNT];
        run_load(&mut clients, StopCondition::Count(draft_count), async |channel, draft_index| {
            put_draft(channel, draft_index, Vec::new()).await
        })
        .await?;
        Ok(Self { process, channel, draft_count, _directory: directory })
    }

    pub async fn run_writes(
        &self,
        client_count: usize,
        stop_condition: StopCondition,
    ) -> anyhow::Result<LoadStats> {
        let mut clients = vec![self.channel.clone(); client_count];
        run_load(&mut clients, stop_condition, async |channel, _| {
            let draft_index = fastrand::usize(..self.draft_count);
            put_draft(channel, draft_index, vec![build_fence(draft_index)]).await
        })
        .await
    }
}

fn format_draft_key(draft_index: usize) -> Vec<u8> {
    format!("drafts/{draft_index}").into_bytes()
}

/// A value starts with its zero-padded generation, so the fence is one comparison of the value.
fn build_fence(draft_index: usize) -> Compare {
    Compare {
        result: RESULT_LESS,
        target: TARGET_VALUE,
        key: format_draft_key(draft_index),
        value: format!("{:016}", GENERATION + 1).into_bytes(),
    }
}

/// Stores a new order if all `preconditions` hold. etcd itself retains the earlier revisions.
async fn put_draft(
    channel: &mut SendRequest<Bytes>,
    draft_index: usize,
    preconditions: Vec<Compare>,
) -> anyhow::Result<()> {
    let mut value = Vec::with_capacity(2200);
    write!(value, "{GENERATION:016}")?;
    write_order(&mut value, draft_index, LINE_COUNT);
    let put_request = PutRequest { key: format_draft_key(draft_index), value };
    let transaction = TxnRequest {
        compare: preconditions,
        success: vec![RequestOp { request_put: Some(put_request) }],
    };
    let response = send_transaction(channel, &transaction).await?;
    ensure!(response.succeeded, "etcd rejected the write to draft {draft_index}");
    Ok(())
}

async fn send_transaction(
    channel: &mut SendRequest<Bytes>,
    transaction: &TxnRequest,
) -> anyhow::Result<TxnResponse> {
    let mut frame = vec![0];
    frame.extend(u32::try_from(transaction.encoded_len())?.to_be_bytes());
    transaction.encode(&mut frame)?;
    let request = http::Request::post("http://localhost/etcdserverpb.KV/Txn")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(())?;
    std::future::poll_fn(|context| channel.poll_ready(context)).await?;
    let (response, mut request_stream) = channel.send_request(request, false)?;
    request_stream.send_data(frame.into(), true)?;

    let mut response_stream = response.await?.into_body();
    let mut response_body = Vec::new();
    while let Some(chunk) = response_stream.data().await.transpose()? {
        response_stream.flow_control().release_capacity(chunk.len())?;
        response_body.extend_from_slice(&chunk);
    }
    let message = response_body.get(GRPC_PREFIX_BYTES..).context("etcd returned a gRPC error")?;
    Ok(TxnResponse::decode(message)?)
}
