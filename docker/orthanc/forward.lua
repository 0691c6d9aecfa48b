-- Sends the service every object that did not come from it.
function OnStoredInstance(instance, tags, metadata, origin)
  if origin["RemoteAet"] ~= "CXR_TRIAGE" then
    SendToModality(instance, "cxr-triage")
  end
end
