-- Stock Flux's shell runs this for each job of a Flux instance that a fluxres job has started.
-- fluxres has told Open MPI 4 not to look for Flux's libpmi. Here it must, or each task starts alone.
for name, value in pairs { OMPI_MCA_pmix_flux_priority = "0", OMPI_MCA_schizo = "^flux" } do
    if shell.getenv(name) == value then
        shell.unsetenv(name)
    end
end
