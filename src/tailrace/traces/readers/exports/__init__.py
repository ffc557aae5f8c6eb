"""What tracing systems export: Jaeger, Zipkin and OpenTelemetry, as JSON or protobuf."""
