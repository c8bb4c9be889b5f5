apiVersion: v2
name: lineage-gateway
description: One URL for OpenLineage events, stored durably and delivered in order to every catalog
type: application
# Helm cannot read gateway/__init__.py, so tools/set-version copies both from there.
version: 0.2.0
appVersion: "0.2.0"
kubeVersion: ">=1.27.0-0"
keywords: [openlineage, lineage, spark, gravitino, datahub, marquez]
