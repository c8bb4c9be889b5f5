"""Marquez, and Ilum's lineage service."""

from gateway.targets.base import TargetType
from gateway.targets.http.probe import probe_http
from gateway.targets.http.sender import HttpSender
from gateway.targets.marquez.adapter import MarquezAdapter
from gateway.targets.marquez.config import MarquezTarget

TYPE = TargetType(MarquezTarget, MarquezAdapter, HttpSender, probe_http)
