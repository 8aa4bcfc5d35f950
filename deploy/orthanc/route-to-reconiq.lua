-- Forward each CT and MR series to the modality `reconiq`, once none of it has come for StableAge seconds.
-- It goes on one association, as a job, so that a slow destination does not hold up the PACS.
function OnStableSeries(seriesId, tags)
  if tags.Modality == 'CT' or tags.Modality == 'MR' then
    RestApiPost('/modalities/reconiq/store', string.format('{"Resources": ["%s"], "Synchronous": false}', seriesId))
  end
end
