//! The composition root: builds the store, the executor and the service for each command, and
//! supervises the HTTP server and the background tasks.

use std::{process::ExitCode, sync::Arc};

use crate::{
    cli::{self, Command, output::print_notice},
    config::Settings,
    executor::Executor,
    http::{self, Listener},
    metrics::Metrics,
    service::Service,
    store::{Access, SchemaChange, Store},
    tokens::Authorities,
    workers::{self, Webhooks},
};

pub fn main() -> ExitCode {
    cli::process::locate_root_certificates();
    let command = cli::parse_command();
    cli::process::start_logging();
    match actix_web::rt::System::new().block_on(run_command(command)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            print_notice(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn run_command(command: Command) -> anyhow::Result<()> {
    cli::process::ignore_file_size_signal()?;
    match command {
        Command::Serve(arguments) => serve(&arguments.load_settings()?).await,
        Command::Demo(arguments) => run_demo(&arguments).await,
        Command::Key(arguments) => {
            let settings = arguments.store.load_settings()?;
            with_service(&settings, arguments.access(), async |service| {
                arguments.run(service, &settings).await
            })
            .await
        }
        Command::Webhook(arguments) => {
            let settings = arguments.store.load_settings()?;
            with_service(&settings, arguments.access(), async |service| {
                arguments.run(service).await
            })
            .await
        }
        Command::Epoch(arguments) => {
            let settings = arguments.store.load_settings()?;
            with_service(&settings, Access::Write, async |service| arguments.run(service).await)
                .await
        }
        Command::Verify(store) => {
            with_service(&store.load_settings()?, Access::Read, async |service| {
                cli::verify::run(service).await
            })
            .await
        }
        Command::Migrate(store) => {
            let settings = store.load_settings()?;
            with_service(&settings, Access::Migrate, async |_| Ok(())).await?;
            cli::output::write_line(format_args!("{} is up to date.", settings.database))
        }
        Command::Backup(arguments) => arguments.run(),
        Command::Health(arguments) => arguments.run().await,
        Command::Completions { shell } => cli::print_completions(shell),
    }
}

/// The caller must call [`Service::close`], or the next start of a SQLite store ends its epoch.
pub fn open_service(settings: &Settings, access: Access) -> anyhow::Result<Arc<Service>> {
    // Before the store, so that an invalid key file leaves the store untouched.
    let external_authorities =
        if access == Access::Serve { settings.load_authorities()? } else { Vec::new() };
    let metrics = Arc::new(Metrics::default());
    let store = Arc::new(Store::open(&settings.database, access, metrics.clone())?);
    match store.schema_change() {
        SchemaChange::Create => print_notice("There was no store, so a new one was created."),
        SchemaChange::Upgrade => print_notice("The store was migrated to this version."),
        SchemaChange::Unchanged => {}
    }
    let executor = Executor::start(&store, &metrics)?;
    Ok(Arc::new(Service::new(store, executor, Authorities::new(external_authorities), metrics)))
}

/// Runs the HTTP server and the background tasks, until SIGTERM or SIGINT has drained the server.
/// It handles those signals from the time that it returns, even before the future is polled.
pub fn start_server(
    service: &Arc<Service>,
    settings: &Settings,
    listener: Listener,
    webhooks: Webhooks,
) -> anyhow::Result<impl Future<Output = anyhow::Result<()>>> {
    let server = http::serve(service, settings, listener)?;
    Ok(async move {
        tokio::select! {
            result = server => result,
            () = workers::run_background_tasks(service, &webhooks) => Ok(()),
        }
    })
}

/// Closes the service whatever `task` returns, so that a failed command does not end the epoch.
async fn with_service(
    settings: &Settings,
    access: Access,
    task: impl AsyncFnOnce(&Arc<Service>) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    cli::output::print_store(settings);
    let service = open_service(settings, access)?;
    let result = task(&service).await;
    result.and(service.close())
}

async fn serve(settings: &Settings) -> anyhow::Result<()> {
    // Before the store, so that an invalid secret or a taken port leaves the store untouched.
    let webhooks = Webhooks::load(&settings.webhooks)?;
    let listener = http::bind(&settings.listen)?.with_tls(settings.tls.as_ref())?;
    let address = listener.local_addr()?;
    with_service(settings, Access::Serve, async |service| {
        webhooks.subscribe(service).await?;
        cli::serve::create_first_key(service).await?;
        let server = start_server(service, settings, listener, webhooks)?;
        log::info!("serving {}", settings.database);
        cli::output::write_line(format_args!("Listening on {}://{address}", settings.scheme()))?;
        server.await
    })
    .await?;
    log::info!("stopped");
    Ok(())
}

async fn run_demo(arguments: &cli::demo::Arguments) -> anyhow::Result<()> {
    let directory = tempfile::tempdir()?;
    let (settings, listener) = arguments.prepare(directory.path())?;
    let url = format!("http://{}", listener.local_addr()?);
    with_service(&settings, Access::Serve, async |service| {
        tokio::select! {
            result = start_server(service, &settings, listener, Webhooks::default())? => result,
            result = arguments.run(service, &url) => result,
        }
    })
    .await
}
