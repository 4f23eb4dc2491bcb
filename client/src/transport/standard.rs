use tonic::service::Routes;
use tonic_health::server::{HealthReporter, health_reporter};
use tonic_reflection::server::Builder;

use crate::Error;

/// The health of this service says whether signing works. That of "" says that the process runs.
pub const SIGNER_SERVICE: &str = twinsign_proto::v1::signer_service_server::SERVICE_NAME;

/// Health and both versions of reflection, which advertises `services`.
pub fn standard_routes(services: &[&str]) -> Result<(Routes, HealthReporter), Error> {
    let reflection = || {
        let builder = Builder::configure()
            .register_encoded_file_descriptor_set(twinsign_proto::FILE_DESCRIPTOR_SET)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
            .with_service_name(tonic_health::pb::health_server::SERVICE_NAME);
        services.iter().fold(builder, |builder, name| builder.with_service_name(*name))
    };
    let broken = |cause| Error::Config(format!("cannot serve reflection: {cause}"));
    let (reporter, health) = health_reporter();
    let routes = Routes::new(health)
        .add_service(reflection().build_v1().map_err(broken)?)
        .add_service(reflection().build_v1alpha().map_err(broken)?);
    Ok((routes, reporter))
}
