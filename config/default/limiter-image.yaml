# Makes an overlay's `images` also set LIMITER_IMAGE, the image that the manager injects.
images:
- kind: Deployment
  path: spec/template/spec/containers/env/value
