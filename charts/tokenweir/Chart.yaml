apiVersion: v2
name: tokenweir
description: Tenant quotas, budgets and fair queueing in front of self-hosted vLLM
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [vllm, llm, quota, rate-limiting]
