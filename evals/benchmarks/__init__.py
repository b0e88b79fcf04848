"""Benchmarks: python -m a3e.evals.benchmarks --help"""
