# docker build -f docker/cuda.Dockerfile -t fem-ml:cuda .
FROM mambaorg/micromamba:2
USER $MAMBA_USER
COPY --chown=$MAMBA_USER:$MAMBA_USER . /tmp/fem-ml
WORKDIR /tmp/fem-ml
# The environment brings CUDA's libraries, and 'docker run --gpus all' the driver, which the build has to take on trust.
RUN CONDA_OVERRIDE_CUDA=12.9 docker/install.sh "$MAMBA_ROOT_PREFIX" pytorch-gpu && micromamba clean --all --yes
WORKDIR /home/$MAMBA_USER
CMD ["fem-ml", "--help"]
