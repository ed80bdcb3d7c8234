//! Redis: a Lua script, with `appendfsync always`.

use std::io::Write;

use anyhow::ensure;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::{
    http::connect_loopback,
    load::{CONNECTION_COUNT, LINE_COUNT, LoadStats, StopCondition, run_load},
    order_content::write_order,
    process::{Process, build_child_command, create_temp_directory, find_free_port},
};

const SCRIPT: &str = "
    if tonumber(redis.call('GET', KEYS[1]) or 0) > tonumber(ARGV[1]) then return -1 end
    redis.call('SET', KEYS[1], ARGV[1])
    return redis.call('RPUSH', KEYS[2], ARGV[2])";

type Connection = BufReader<TcpStream>;

/// Returns the statistics, and the server's peak memory in megabytes.
pub async fn run_writes(
    draft_count: usize,
    stop_condition: StopCondition,
) -> anyhow::Result<(LoadStats, f64)> {
    let directory = create_temp_directory()?;
    let port = find_free_port()?;
    let mut command = build_child_command("redis-server");
    command.current_dir(&directory).args(["--bind", "127.0.0.1", "--port", &port.to_string()]);
    command.args(["--appendonly", "yes", "--appendfsync", "always"]);
    // Snapshots and log rewrites would lower the rate without adding durability.
    command.args(["--save", "", "--auto-aof-rewrite-percentage", "0"]);
    let process = Process::start(&mut command, directory.path(), port)?;

    let mut connections = Vec::new();
    for _ in 0..CONNECTION_COUNT {
        connections.push(BufReader::new(connect_loopback(port).await?));
    }
    send_command(&mut connections[0], &[b"SCRIPT", b"LOAD", SCRIPT.as_bytes()]).await?;
    let script_digest = read_line(&mut connections[0]).await?;
    let stats = run_load(&mut connections, stop_condition, async |connection, _| {
        let draft_index = fastrand::usize(..draft_count);
        let mut content = Vec::with_capacity(2200);
        write_order(&mut content, draft_index, LINE_COUNT);
        let generation_key = format!("generation:{draft_index}");
        let revisions_key = format!("revisions:{draft_index}");
        let arguments: [&[u8]; _] = [
            b"EVALSHA",
            script_digest.as_bytes(),
            b"2",
            generation_key.as_bytes(),
            revisions_key.as_bytes(),
            b"1",
            &content,
        ];
        let reply = send_command(connection, &arguments).await?;
        ensure!(reply.starts_with(':') && reply != ":-1", "EVALSHA returned {reply}");
        Ok(())
    })
    .await?;
    Ok((stats, process.read_peak_megabytes()?))
}

/// Returns the first line of the reply.
async fn send_command(connection: &mut Connection, arguments: &[&[u8]]) -> anyhow::Result<String> {
    let mut request = Vec::with_capacity(2400);
    write!(request, "*{}\r\n", arguments.len())?;
    for argument in arguments {
        write!(request, "${}\r\n", argument.len())?;
        request.extend_from_slice(argument);
        request.extend_from_slice(b"\r\n");
    }
    connection.write_all(&request).await?;
    read_line(connection).await
}

async fn read_line(connection: &mut Connection) -> anyhow::Result<String> {
    let mut line = String::new();
    connection.read_line(&mut line).await?;
    line.truncate(line.trim_end().len());
    Ok(line)
}
